// The origin's side of row_services.hpp: the table access method's functions, for a row with a remote ctid.
#pragma once

#include "core/base/wire.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg::remote_row {

// `row` may be null, to ask only whether the version is visible.
bool fetch(Relation table, const ItemPointerData& tid, Snapshot snapshot, TupleTableSlot* row);

TM_Result lock(Relation table, ItemPointer tid, TupleTableSlot* row, CommandId command, LockTupleMode mode,
               LockWaitPolicy policy, uint8_t flags, TM_FailureData* failure);

TM_Result remove(Relation table, const ItemPointerData& tid, CommandId command, bool wait, bool goes_on_elsewhere,
                 TM_FailureData* failure);

struct Update {
  TM_Result result;
  bool left_node;  // The old version is deleted, and the caller must insert the new one.
};
Update update(Relation table, const ItemPointerData& tid, TupleTableSlot* row, CommandId command, bool wait,
              TM_FailureData* failure, LockTupleMode* mode);

void write_row(Relation table, TupleTableSlot* row, core::Writer& out);

// Gives a row that was stored elsewhere what RETURNING and triggers look for in a stored one.
void mark_stored(Relation table, TupleTableSlot* row, const ItemPointerData& tid, TransactionId xmax = 0);

}  // namespace spindle::pg::remote_row
