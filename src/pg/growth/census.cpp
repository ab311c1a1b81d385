#include "pg/growth/census.hpp"

#include <map>

#include "core/growth/cuts.hpp"
#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/growth/locks.hpp"
#include "pg/growth/owner.hpp"
#include "pg/growth/records.hpp"
#include "pg/growth/scans.hpp"

extern "C" {
#include "access/sysattr.h"
}

namespace spindle::pg {
namespace {

std::vector<core::SegmentSize> count_keyless(const TableReader& table, const core::Placement& placement) {
  int64_t rows = 0;
  table.scan([&](TupleTableSlot* /*row*/) {
    ++rows;
    return true;
  });
  std::vector<core::SegmentSize> sizes;
  sizes.reserve(placement.segments.size());
  for (const core::Segment& segment : placement.segments) sizes.push_back({segment.node == this_node() ? rows : 0});
  return sizes;
}

std::vector<core::SegmentSize> count_keyed(const TableReader& table, const Layout& layout) {
  std::vector<core::SegmentSize> sizes(layout.placement().segments.size(), {0, false});
  std::map<size_t, KeptKey> first_keys;
  table.scan([&](TupleTableSlot* row) {
    const size_t segment = layout.segment_of(row);
    core::SegmentSize& size = sizes[segment];
    if (size.rows++ == 0) {
      first_keys.try_emplace(segment, table.relation(), layout).first->second.keep(row);
    } else if (!size.divisible) {
      size.divisible = !first_keys.at(segment).equals_key_of(row);
    }
    return true;
  });
  return sizes;
}

std::optional<Census> count_here(Oid relid, const Layout& layout) {
  const auto start = std::chrono::steady_clock::now();
  Census census{.slot = tally_slot_of(relid)};
  census.tally = read_tally(census.slot);
  census.had_writers = has_writers(relid);
  const TableReader table{relid};
  if (!agrees_with(relid, layout.placement(), table.snapshot())) return std::nullopt;
  const AsOwner owner{table.relation()};
  census.sizes = layout.placement().keyed() ? count_keyed(table, layout) : count_keyless(table, layout.placement());
  census.took_us = std::chrono::duration_cast<core::Duration>(std::chrono::steady_clock::now() - start).count();
  return census;
}

const Service kCensus{"growth.census", [](core::Reader& request, core::Writer& reply) {
                        const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                        reply.put(count_here(relid, Layout{relid, request.get<core::Placement>()}));
                      }};

// The parts that one set of wanted cuts makes of a segment.
struct Cutting {
  core::CutChooser chooser;
  std::vector<core::Part> parts{1};
};

// Goes through a segment once, in key order, and cuts it both evenly and into filled parts.
class Divider {
 public:
  Divider(Relation table, const Layout& layout, int64_t rows, int64_t capacity)
      : layout_(layout),
        run_key_(table, layout),
        even_{core::CutChooser{core::even_cuts(rows, capacity)}},
        filled_{core::CutChooser{core::filled_cuts(rows, capacity)}} {}

  void add(TupleTableSlot* row) {
    if (run_key_.empty() || !run_key_.equals_key_of(row)) {
      end_run(false);
      run_key_.keep(row);
    }
    ++position_;
  }

  std::vector<core::Part> finish(bool filled) {
    end_run(true);
    return std::move((filled ? filled_ : even_).parts);
  }

 private:
  void end_run(bool is_last) {
    for (Cutting* cutting : {&even_, &filled_}) {
      if (cutting->chooser.cuts_before(run_start_, position_, is_last)) {
        cutting->parts.push_back({layout_.key_of(run_key_.row())});
      }
      cutting->parts.back().rows += position_ - run_start_;
    }
    run_start_ = position_;
  }

  const Layout& layout_;
  KeptKey run_key_;
  Cutting even_;
  Cutting filled_;
  int64_t run_start_ = 0;
  int64_t position_ = 0;
};

std::vector<core::Part> divide_here(Oid relid, const Layout& layout, size_t segment, int64_t rows, int64_t capacity) {
  const TableReader table{relid};
  const auto age = [now = table.snapshot()->xmax](TransactionId id) { return static_cast<int32_t>(now - id); };
  const int64_t placement_age = age(record_writer(relid));
  const AsOwner owner{table.relation()};
  Divider divider{table.relation(), layout, rows, capacity};
  const Oid index = table.index_on_key(layout);
  if (index == InvalidOid) {
    table.scan_sorted_keys(layout, segment, [&](TupleTableSlot* row) {
      divider.add(row);
      return true;
    });
    return divider.finish(false);
  }
  const int64_t sample_interval = rows / 8 + 1;
  std::vector<int64_t> ages{0};  // The samples, then the latest row.
  int64_t position = 0;
  table.scan_index(index, layout, segment, [&](TupleTableSlot* row) {
    divider.add(row);
    bool is_null = false;
    ages.back() = age(DatumGetTransactionId(slot_getsysattr(row, MinTransactionIdAttributeNumber, &is_null)));
    if (position++ % sample_interval == 0) ages.push_back(ages.back());
    return true;
  });
  const bool is_last = segment + 1 == layout.placement().segments.size();
  return divider.finish(is_last && core::grew_at_its_end(ages, placement_age));
}

const Service kDivide{"growth.divide", [](core::Reader& request, core::Writer& reply) {
                        const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                        const Layout layout{relid, request.get<core::Placement>()};
                        const auto segment = request.get<size_t>();
                        const auto rows = request.get<int64_t>();
                        reply.put(divide_here(relid, layout, segment, rows, request.get<int64_t>()));
                      }};

// Bytes, in steps so coarse that the catalogs' differences do not count, and within a step the segments held.
const Service kLoad{"growth.load", [](core::Reader& /*request*/, core::Writer& reply) {
                      constexpr int64_t kStepBytes = int64_t{64} * 1024 * 1024;
                      const auto size = run_sql_as_site("SELECT pg_database_size(current_database())");
                      int64_t load = std::stoll(size.at(0).at(0).value()) / kStepBytes * kStepBytes;
                      for (const auto& [relid, placement] : recorded_placements()) {
                        load += std::ranges::count(placement.segments, this_node(), &core::Segment::node);
                      }
                      reply.put(load);
                    }};

}  // namespace

Reply request_census(NodeId node, Oid relid, const core::Placement& placement) {
  return kCensus.send(node, core::encode(RelationName::of(relid), placement), Stay::kNo);
}

std::vector<Census> take_census(std::span<const NodeId> nodes, Oid relid, const core::Placement& placement) {
  std::vector<Census> counts;
  for (const std::string& reply :
       kCensus.call_each(nodes, core::encode(RelationName::of(relid), placement), Stay::kNo)) {
    auto census = core::decode<std::optional<Census>>(reply);
    if (!census) throw move_in_doubt(nodes[counts.size()]);
    counts.push_back(std::move(*census));
  }
  return counts;
}

core::Division divide(Oid relid, const core::Survey& survey, size_t segment) {
  const std::string request = core::encode(RelationName::of(relid), survey.placement, segment,
                                           survey.sizes[segment].rows, core::effective_capacity(survey));
  const std::string reply = kDivide.call(survey.placement.segments[segment].node, request, Stay::kNo);
  return {segment, core::decode<std::vector<core::Part>>(reply)};
}

int64_t load_of(NodeId node) { return core::decode<int64_t>(kLoad.call(node, {}, Stay::kNo)); }

}  // namespace spindle::pg
