// Carrying rows from one node to another inside a transaction, beneath triggers, constraints and row security.
//
// The caller has locked out the source's writers, and changes the placement to match.
#pragma once

#include <limits>

#include "core/growth/move.hpp"
#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// Which of the source's rows to take.
struct Claim {
  static constexpr int64_t kAll = std::numeric_limits<int64_t>::max();

  // The lowest keys of this segment of a keyed table, else any rows.
  std::optional<size_t> segment;
  // Equal keys go together, so more may be taken. So is the whole segment if no index orders it: every increment
  // would have to read all of the source's rows again.
  int64_t rows = kAll;
  // Where to look for any rows: the blocks before it hold mostly the dead rows of earlier increments.
  BlockNumber first_block = 0;

  static auto fields(auto& self) { return std::tie(self.segment, self.rows, self.first_block); }
};

struct Transferred {
  core::Increment increment;
  BlockNumber next_block = 0;
  bool writers_wait = false;  // For this transaction, at the source.
};

Transferred transfer(Oid relid, const core::Placement& placement, const Claim& claim, NodeId source,
                     NodeId destination);

}  // namespace spindle::pg
