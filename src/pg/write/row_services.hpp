// What an origin asks of the node that stores a row, when PostgreSQL's ModifyTable or LockRows runs at the origin.
// Each mirrors a function of the table access method. The scan that found the row holds its placement lock.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/base/names.hpp"
#include "pg/remote/service.hpp"
#include "pg/rows/forwarding.hpp"
#include "pg/rows/row_header.hpp"
#include "pg/txn/snapshots.hpp"

namespace spindle::pg {

struct WireTid {
  BlockNumber block = InvalidBlockNumber;
  OffsetNumber offset = InvalidOffsetNumber;

  static WireTid of(const ItemPointerData& tid);
  [[nodiscard]] ItemPointerData get() const;
  static auto fields(auto& self) { return std::tie(self.block, self.offset); }
};

struct RowRequest {
  RelationName table;
  WireTid tid;
  CommandId command = 0;

  static auto fields(auto& self) { return std::tie(self.table, self.tid, self.command); }
};

// A version of a row. Transaction ids are each site's own, so it also says whether this transaction wrote it.
struct RowVersion {
  WireTid tid;
  bool written_by_us = false;
  RowHeader header;
  std::string_view values;

  static auto fields(auto& self) { return std::tie(self.tid, self.written_by_us, self.header, self.values); }
};

// TM_Result and TM_FailureData.
struct RowOutcome {
  TM_Result result = TM_Ok;
  WireTid successor;
  bool changed_by_us = false;
  CommandId changed_in_command = InvalidCommandId;
  bool traversed = false;
  LockTupleMode lock_mode = LockTupleExclusive;
  // The locked version, or the one that an update made. None if the update deleted the row, as it now belongs
  // elsewhere.
  std::optional<RowVersion> row;
  std::optional<Forward> forward;  // Where a lock must go on.

  static auto fields(auto& self) {
    return std::tie(self.result, self.successor, self.changed_by_us, self.changed_in_command, self.traversed,
                    self.lock_mode, self.row, self.forward);
  }
};

// New rows are routed by an image, so they come with its stamp, and the answer may be a correction instead.
struct InsertRequest {
  RelationName table;
  uint64_t stamp = 0;
  CommandId command = 0;
  // For ON CONFLICT, with one row: the indexes to consult, or none for all.
  std::optional<std::vector<std::string>> arbiters;
  std::string_view rows;

  static auto fields(auto& self) { return std::tie(self.table, self.stamp, self.command, self.arbiters, self.rows); }
};

struct InsertOutcome {
  std::optional<core::Placement> correction;
  bool conflict = false;
  std::vector<WireTid> places;  // Of the rows, or of the one in the way.
  TransactionId xmin = InvalidTransactionId;

  static auto fields(auto& self) { return std::tie(self.correction, self.conflict, self.places, self.xmin); }
};

// RowRequest, SnapshotType, and a SnapshotRef if that is MVCC -> optional<RowVersion>.
extern const Service kFetchRow;
// RowRequest, RowLock -> RowOutcome.
extern const Service kLockRow;
// RowRequest, wait, whether the row goes on elsewhere -> RowOutcome.
extern const Service kDeleteRow;
// RowRequest, wait, the new row -> RowOutcome.
extern const Service kUpdateRow;
// RowRequest, Forward.
extern const Service kForwardRow;
// InsertRequest -> InsertOutcome.
extern const Service kInsertRows;

// Whether a new version of a row is to be stored at this site. If so, that stays true until the transaction ends.
bool belongs_here(Oid relid, TupleTableSlot* row);

}  // namespace spindle::pg
