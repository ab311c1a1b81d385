// The origin's side of row_services.hpp: the table access method's functions, for a row with a remote ctid.
#pragma once

#include "pg/write/row_services.hpp"

namespace spindle::pg::remote_row {

// `row` may be null, to ask only whether the version is visible.
bool fetch(Relation table, const ItemPointerData& tid, Snapshot snapshot, TupleTableSlot* row);

LockResult lock(Relation table, ItemPointer tid, TupleTableSlot* row, const RowLock& request, TM_FailureData* failure);

TM_Result remove(Relation table, const ItemPointerData& tid, CommandId command, bool wait, bool goes_on_elsewhere,
                 TM_FailureData* failure);

struct Update {
  TM_Result result;
  bool left_node;  // The old version is deleted, and the caller must insert the new one.
};
Update update(Relation table, const ItemPointerData& tid, TupleTableSlot* row, CommandId command, bool wait,
              TM_FailureData* failure, LockTupleMode* mode);

// Records at the old version's node, which may be this one, where the new one is.
void forward(Relation table, const ItemPointerData& left, TupleTableSlot* stored);

// With `writer_matters`, the row's xmin is one of this site's if this transaction wrote it, and only then.
void store(Relation table, NodeId node, const RowVersion& version, TupleTableSlot* row, bool writer_matters);
void write_row(Relation table, TupleTableSlot* row, core::Writer& out);

// Gives a row that was stored elsewhere what RETURNING and triggers look for in a stored one.
void mark_stored(Relation table, TupleTableSlot* row, const ItemPointerData& tid, const RowHeader& header = {});

}  // namespace spindle::pg::remote_row
