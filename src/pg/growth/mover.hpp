// The range mover: carries out a table's logged moves, at its home, one increment at a time.
//
// An increment is one distributed transaction. It locks the placement at the source, so that no writer is at work
// there, takes some rows to the destination, and records the new placement at both ends and at the home. It waits
// for no lock longer than lock_timeout: so it cannot be part of a deadlock, and holds up others only briefly.
#pragma once

#include "core/growth/pacing.hpp"
#include "pg/growth/move_log.hpp"
#include "pg/growth/plain.hpp"

namespace spindle::pg {

// Inside a transaction at the table's home: keeps others from changing its placement or its indexes, and returns
// the placement.
core::Placement begin_change(Oid relid);

class Mover {
 public:
  struct Progress {
    core::Move move;
    int64_t rows = 0;
    core::Duration pause{};  // Owed to the writers that waited.
  };

  explicit Mover(Oid relid) : relid_(relid) {}

  // Runs one increment, in transactions of its own. Returns none if no move is left, or none still applies.
  std::optional<Progress> advance();

  // Where rows were last sent, or about to be.
  [[nodiscard]] std::optional<NodeId> destination() const { return destination_; }

 private:
  std::optional<Progress> run_increment(core::Placement placement, LoggedMove logged, bool splittable);

  Oid relid_;
  PlainExit plain_exit_;
  std::optional<NodeId> destination_;
  int64_t increment_rows_ = core::kFirstIncrementRows;
  BlockNumber next_block_ = 0;
};

}  // namespace spindle::pg
