#include "pg/plan/costs.hpp"

#include <unordered_map>

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/remote/silence.hpp"
#include "pg/statistics/sample.hpp"

extern "C" {
#include "optimizer/optimizer.h"
#include "optimizer/plancat.h"
}

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::chrono::seconds kSizeLifetime{5};

struct KnownSize {
  Size size;
  uint64_t version = 0;
  Size analyzed;
  Clock::time_point asked;
};

std::unordered_map<Oid, KnownSize> known_sizes;

void estimate_stored_rows(core::Reader& request, core::Writer& reply) {
  const OpenRelation table{request.get<RelationName>().resolve(AccessShareLock), NoLock};
  BlockNumber pages = 0;
  double rows = 0;
  double all_visible = 0;
  call([&] { estimate_rel_size(table.get(), nullptr, &pages, &rows, &all_visible); });
  reply.put(Size{rows, static_cast<double>(pages)});
}
const Service kEstimate{"plan.estimate", estimate_stored_rows};

// From the last analysis, unless this node has since put its own numbers in its place. Or else from the segments
// here, or from the capacity.
Size guess_size(const core::Placement& placement, const RelOptInfo* table, const Size& analyzed) {
  constexpr double kRowsPerPage = 60;
  const auto segments = static_cast<double>(placement.segments.size());
  const auto here = static_cast<double>(std::ranges::count(placement.segments, this_node(), &core::Segment::node));
  if (analyzed.rows >= 0 && (analyzed.pages > table->pages || here == 0)) return analyzed;
  if (here > 0) return {table->tuples * segments / here, table->pages * segments / here};
  const double rows = segments * static_cast<double>(placement.capacity) / 2;
  return {rows, rows / kRowsPerPage};
}

std::optional<Size> ask_size(Oid relid, const core::Placement& placement) {
  const Poll answers = poll(kEstimate, placement.nodes(), core::encode(RelationName::of(relid)));
  if (!answers.unheard.empty()) return std::nullopt;  // The query may well not need that node.
  Size total;
  for (const std::string& reply : answers.replies) total += core::decode<Size>(reply);
  return total;
}

Size size_of(Oid relid, const RelOptInfo* table, bool worth_asking) {
  const LayoutPtr image = image_of(relid);
  const core::Placement& placement = image->placement();
  const OpenRelation relation{relid, NoLock};
  const Size analyzed{relation->rd_rel->reltuples, static_cast<double>(relation->rd_rel->relpages)};
  const auto now = Clock::now();
  const auto known = known_sizes.find(relid);
  if (known != known_sizes.end() && known->second.version == placement.version && known->second.analyzed == analyzed &&
      now - known->second.asked < kSizeLifetime) {
    return known->second.size;
  }
  if (!worth_asking) return guess_size(placement, table, analyzed);
  const Size size = ask_size(relid, placement).value_or(guess_size(placement, table, analyzed));
  known_sizes[relid] = {size, placement.version, analyzed, now};
  return size;
}

}  // namespace

Cost transfer_cost(double rows, int width) {
  constexpr double kBytesPerTupleCost = 50;
  return rows * cpu_tuple_cost * (1 + width / kBytesPerTupleCost);
}

void estimate_whole_table(PlannerInfo* root, Oid relid, RelOptInfo* table) {
  const bool decides_joins = root->query_level > 1 || list_length(root->parse->rtable) > 1;
  const Size size = size_of(relid, table, decides_joins && !is_confined());
  const double growth = size.rows / std::max(table->tuples, 1.0);
  constexpr double kEntriesPerIndexPage = 300;
  for (IndexOptInfo* index : each<IndexOptInfo>(table->indexlist)) {
    index->tuples = index->indpred == NIL ? size.rows : std::min(size.rows, index->tuples * growth);
    index->hypothetical = true;  // Or the planner would take its first and last entries for the whole table's.
    index->pages = std::max(index->pages, static_cast<BlockNumber>(index->tuples / kEntriesPerIndexPage));
  }
  table->tuples = size.rows;
  table->pages = static_cast<BlockNumber>(std::min(size.pages, double{MaxBlockNumber}));
}

}  // namespace spindle::pg
