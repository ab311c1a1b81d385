// Asking nodes about the rows that they store.
#pragma once

#include "core/growth/plan.hpp"
#include "pg/growth/tally.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {

// One node's rows of a table, counted exactly.
struct Census {
  std::vector<core::SegmentSize> sizes;  // For every segment; those of other nodes are empty.
  TallySlot slot{};
  core::Writes tally;        // Read before counting.
  bool had_writers = false;  // Then the count may lack rows that the tally includes.
  int64_t took_us = 0;

  static auto fields(auto& self) { return std::tie(self.sizes, self.slot, self.tally, self.had_writers, self.took_us); }
};

// The answer is an optional<Census>: none if the node's rows are not those that the placement gives it, because a
// move has come after it or is still in doubt there.
Reply request_census(NodeId node, Oid relid, const core::Placement& placement);

// The same from several nodes at once. Throws move_in_doubt() for one that disagrees with the placement.
std::vector<Census> take_census(std::span<const NodeId> nodes, Oid relid, const core::Placement& placement);

// The parts into which an overfull segment should be cut.
core::Division divide(Oid relid, const core::Survey& survey, size_t segment);

// How much a node stores, of all tables, for comparing with others.
int64_t load_of(NodeId node);

}  // namespace spindle::pg
