// The link between two versions of a row, when an update of its key took it to another node.
//
// The old version is deleted as one that changes partition is, so nobody takes the row for gone. Beside it lies a
// record of where the new one is, which a READ COMMITTED writer follows as it would a ctid on one server.
#pragma once

#include "pg/rows/remote_tid.hpp"

namespace spindle::pg {

struct Forward {
  RowPlace place;
  TransactionId xmin = InvalidTransactionId;  // Tells the version from whatever takes its place after a vacuum.

  static auto fields(auto& self) { return std::tie(self.place, self.xmin); }
};

// In the savepoint that deleted the version at `left`.
void leave_forward(Oid relid, ItemPointerData left, const Forward& to);

// What became of a stored version.
struct Departure {
  bool by_us = false;
  CommandId command = InvalidCommandId;  // If by us.
  std::optional<Forward> forward;        // None if it went to another partition, or the mover took it.
};
// Empty unless it was deleted as moved.
std::optional<Departure> departure_of(Relation table, ItemPointerData tid);

// Waits until the version that a record names is committed here too. Throws 40001 if it has been vacuumed away.
void await_arrival(Relation table, const Forward& forward);

struct RowLock {
  CommandId command = 0;
  LockTupleMode mode = LockTupleExclusive;
  LockWaitPolicy policy = LockWaitBlock;
  uint8_t flags = 0;

  static auto fields(auto& self) { return std::tie(self.command, self.mode, self.policy, self.flags); }
};

struct LockResult {
  TM_Result result = TM_Ok;
  std::optional<Forward> forward;  // With TM_Deleted, if the row goes on at another node.
};

// Heap's tuple_lock, which by itself would fail with 40001 on reaching a version that has left.
LockResult lock_stored_row(Relation table, ItemPointer tid, TupleTableSlot* row, const RowLock& request,
                           TM_FailureData* failure);

}  // namespace spindle::pg
