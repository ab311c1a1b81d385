#include "pg/constraints/filters.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/constraints/filter_store.hpp"
#include "pg/remote/silence.hpp"

extern "C" {
#include "catalog/index.h"
#include "common/hashfn.h"
}

namespace spindle::pg {
namespace {

using filter_store::Label;

struct Question {
  uint64_t hash = 0;
  uint64_t generation = 0;
  Timestamp time = 0;

  static auto fields(auto& self) { return std::tie(self.hash, self.generation, self.time); }
};
using Nodes = std::optional<std::vector<NodeId>>;

// Once a move has taken this node's last rows, writers tell it nothing. They may hear of that before it does.
Nodes consult_filter(Oid relid, Oid index, const Question& question) {
  if (is_placement_changing(relid)) return std::nullopt;
  const LayoutPtr image = image_of(relid);
  if (generation_of(image->placement()) != question.generation) return std::nullopt;
  Nodes nodes;
  filter_store::with_filter(index, LW_SHARED, [&](const Label& label, core::ValueFilter filter) {
    const bool serves_time = label.complete != 0 && (question.time == 0 || question.time >= label.complete);
    if (label.generation != question.generation || !serves_time) return;
    nodes = image->placement().nodes();
    std::erase_if(*nodes, [&](NodeId node) { return !filter.may_have(node, question.hash); });
  });
  return nodes;
}

const Service kConsult{"filter.consult", [](core::Reader& request, core::Writer& reply) {
                         const OpenRelation table{request.get<RelationName>().resolve(AccessShareLock), NoLock};
                         const ConstraintIndexPtr index = counterpart(table.get(), request.get<IndexName>());
                         reply.put(index ? consult_filter(table->rd_id, index->id, request.get<Question>()) : Nodes{});
                       }};

Nodes consult_elsewhere(Oid relid, Oid index, const Question& question, const std::vector<NodeId>& keepers) {
  const ConstraintIndexPtr described = constraint_index(OpenRelation{relid, NoLock}.get(), index);
  for (size_t i = 0; described && i < keepers.size(); ++i) {
    const NodeId keeper = keepers[(MyProcPid + i) % keepers.size()];
    if (is_silent(keeper)) continue;
    try {
      const std::string request = core::encode(RelationName::of(relid), described->name_elsewhere(), question);
      return core::decode<Nodes>(kConsult.call(keeper, request, Stay::kNo));
    } catch (const Error& error) {
      if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
    }
  }
  return std::nullopt;
}

struct Pair {
  NodeId node{};
  uint64_t hash = 0;

  static auto fields(auto& self) { return std::tie(self.node, self.hash); }
};

// A row at a node that the filter's generation lacks would be beyond every look-up that trusts it.
void learn(core::Reader& request, core::Writer& /*reply*/) {
  const OpenRelation table{request.get<RelationName>().resolve(AccessShareLock), NoLock};
  const ConstraintIndexPtr index = counterpart(table.get(), request.get<IndexName>());
  if (!index) return;
  const auto generation = request.get<uint64_t>();
  const auto pairs = request.get<std::vector<Pair>>();
  filter_store::with_filter(index->id, LW_EXCLUSIVE, [&](Label& label, core::ValueFilter filter) {
    if (generation > label.generation) label.generation = 0;
    label.pairs += pairs.size();
    for (const Pair& pair : pairs) filter.add(pair.node, pair.hash);
  });
}
const Service kLearn{"filter.learn", learn};

}  // namespace

uint64_t generation_of(const core::Placement& placement) {
  uint64_t latest = 0;
  for (const core::Segment& segment : placement.segments) latest = std::max(latest, placement.stamp_of(segment.node));
  return latest;
}

uint64_t hash_value(uint64_t hash, Oid function, Oid collation, Datum value) {
  const Datum its = call([=] { return OidFunctionCall2Coll(function, collation, value, UInt64GetDatum(0)); });
  return hash_combine64(hash, DatumGetUInt64(its));
}

std::optional<uint64_t> hash_entry(const ConstraintIndex& index, const Datum* values, const bool* nulls) {
  uint64_t hash = 0;
  for (size_t i = 0; const HashedColumn& column : index.hashed) {
    if (nulls[i]) return std::nullopt;
    hash = hash_value(hash, column.function, column.collation, values[i++]);
  }
  return hash;
}

std::vector<NodeId> nodes_with_value(Oid index, uint64_t hash, const core::Placement& placement, Timestamp time) {
  std::vector<NodeId> all = placement.nodes();
  if (all.size() == 1) return all;
  const Oid relid = call([=] { return IndexGetRelation(index, false); });
  const Question question{hash, generation_of(placement), time};
  return (placement.holds_rows(this_node()) ? consult_filter(relid, index, question)
                                            : consult_elsewhere(relid, index, question, all))
      .value_or(all);
}

bool keeps_filter(Oid index) {
  bool keeps = false;
  filter_store::with_filter(index, LW_SHARED, [&](const Label& label, auto) { keeps = label.generation != 0; });
  return keeps;
}

void tell_filters(std::span<const NodeId> keepers, const ConstraintIndex& index, const core::Placement& placement,
                  std::span<const StoredEntry> entries) {
  std::vector<Pair> pairs;
  for (const auto& [node, entry] : entries) {
    const IndexValues row = index.decode(entry);
    if (const auto hash = hash_entry(index, row.values.data(), row.nulls.data())) pairs.push_back({node, *hash});
  }
  if (pairs.empty()) return;
  kLearn.call_each(keepers,
                   core::encode(RelationName::of(index.table), index.name_elsewhere(), generation_of(placement), pairs),
                   Stay::kNo);
}

}  // namespace spindle::pg
