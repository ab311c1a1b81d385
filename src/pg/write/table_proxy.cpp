#include "pg/write/table_proxy.hpp"

#include "pg/base/error.hpp"
#include "pg/compat.hpp"
#include "pg/exec/following.hpp"
#include "pg/rows/remote_tid.hpp"
#include "pg/write/constrained_rows.hpp"
#include "pg/write/current_row.hpp"
#include "pg/write/index_proxy.hpp"
#include "pg/write/inserts.hpp"
#include "pg/write/new_rows.hpp"
#include "pg/write/remote_rows.hpp"
#include "pg/write/routed_tables.hpp"
#include "pg/write/row_services.hpp"
#include "pg/write/tickets.hpp"

namespace spindle::pg {
namespace {

const TableAmRoutine& heap() { return *GetHeapamTableAmRoutine(); }

void stored_elsewhere(Relation table, TupleTableSlot* row, const ItemPointerData& tid, const RowHeader& header = {}) {
  wrap_indexes(table);
  remote_row::mark_stored(table, row, tid, header);
}

// A BEFORE trigger must not fire for a row if an earlier one is refused.
bool may_wait_in_queue(Relation table) {
  return !system_columns_are_returned() && (table->trigdesc == nullptr || !table->trigdesc->trig_insert_before_row);
}

// Returns false if the row belongs here instead.
bool insert_elsewhere(Relation table, TupleTableSlot* row, CommandId command, bool may_wait) {
  if (may_wait) {
    if (belongs_here(RelationGetRelid(table), row)) return false;
    stored_elsewhere(table, row,
                     table->trigdesc != nullptr || table->rd_rel->relispartition ? issue_ticket() : unplaced_tid());
    queue_insert(table, row, command);
    return true;
  }
  const auto sent = send_insert(table, row, command);
  if (sent) stored_elsewhere(table, row, sent->tid, {.xmin = sent->xmin, .command = command});
  return sent.has_value();
}

void insert(Relation table, TupleTableSlot* row, CommandId command, int options, BulkInsertStateData* bulk) {
  if (entry([=] { return insert_elsewhere(table, row, command, may_wait_in_queue(table)); })) return;
  heap().tuple_insert(table, row, command, options, bulk);
}

void insert_many(Relation table, TupleTableSlot** rows, int count, CommandId command, int options,
                 BulkInsertStateData* bulk) {
  auto** own = static_cast<TupleTableSlot**>(palloc(count * sizeof(TupleTableSlot*)));
  int own_count = 0;
  entry([&] {
    for (TupleTableSlot* row : std::span{rows, static_cast<size_t>(count)}) {
      if (!insert_elsewhere(table, row, command, may_wait_in_queue(table))) own[own_count++] = row;
    }
  });
  if (own_count > 0) heap().multi_insert(table, own, own_count, command, options, bulk);
  pfree(static_cast<void*>(own));
}

void insert_speculatively(Relation table, TupleTableSlot* row, CommandId command, int options,
                          BulkInsertStateData* bulk, uint32 token) {
  const bool sent = entry([=] {
    const auto outcome = send_insert(table, row, command, conflict_arbiters(table, row));
    if (!outcome) return false;
    if (outcome->conflict) announce_conflict(table, outcome->tid);
    stored_elsewhere(table, row, outcome->conflict ? unplaced_tid() : outcome->tid,
                     {.xmin = outcome->xmin, .command = command});
    return true;
  });
  if (!sent) heap().tuple_insert_speculative(table, row, command, options, bulk, token);
}

void complete_speculation(Relation table, TupleTableSlot* row, uint32 token, bool succeeded) {
  if (is_remote(&row->tts_tid)) return confirm_conflict();
  heap().tuple_complete_speculative(table, row, token, succeeded);
}

// At REPEATABLE READ, a foreign key's action finds the latest rows, but may change only those the transaction sees.
void crosscheck_remote(Relation table, const ItemPointerData& tid, Snapshot crosscheck) {
  if (crosscheck == InvalidSnapshot || remote_row::fetch(table, tid, crosscheck, nullptr)) return;
  throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update"};
}

TM_Result remove(Relation table, ItemPointer tid, CommandId command, Snapshot snapshot, Snapshot crosscheck, bool wait,
                 TM_FailureData* failure, bool goes_on_elsewhere) {
  if (!is_remote(tid)) {
    return heap().tuple_delete(table, tid, command, snapshot, crosscheck, wait, failure, goes_on_elsewhere);
  }
  entry([=] { crosscheck_remote(table, *tid, crosscheck); });
  return entry([=] { return remote_row::remove(table, *tid, command, wait, goes_on_elsewhere, failure); });
}

// A row whose new key belongs at another node is deleted here and inserted there: see rows/forwarding.hpp.
TM_Result update(Relation table, ItemPointer tid, TupleTableSlot* row, CommandId command, Snapshot snapshot,
                 Snapshot crosscheck, bool wait, TM_FailureData* failure, LockTupleMode* mode,
                 compat::IndexUpdates* indexes) {
  *indexes = compat::kUpdateNoIndex;
  if (is_remote(tid)) {
    entry([=] { crosscheck_remote(table, *tid, crosscheck); });
    const auto updated = entry([=] { return remote_row::update(table, *tid, row, command, wait, failure, mode); });
    if (!updated.left_node) return updated.result;
  } else if (entry([=] { return belongs_here(RelationGetRelid(table), row); })) {
    return heap().tuple_update(table, tid, row, command, snapshot, crosscheck, wait, failure, mode, indexes);
  } else {
    *mode = LockTupleExclusive;
    const TM_Result deleted = heap().tuple_delete(table, tid, command, snapshot, crosscheck, wait, failure, true);
    if (deleted != TM_Ok) return deleted;
  }
  if (!entry([=] { return insert_elsewhere(table, row, command, false); })) {
    heap().tuple_insert(table, row, command, 0, nullptr);
    *indexes = compat::kUpdateAllIndexes;
  }
  entry([=] { remote_row::forward(table, *tid, row); });
  return TM_Ok;
}

// To recheck a join, PostgreSQL fetches into the scan's own slot, which cannot hold a row in a buffer as heap's does.
bool fetch_here(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot* row) {
  if (TTS_IS_BUFFERTUPLE(row)) return heap().tuple_fetch_row_version(table, tid, snapshot, row);
  TupleTableSlot* stored = table_slot_create(table, nullptr);
  const bool found = heap().tuple_fetch_row_version(table, tid, snapshot, stored);
  if (found) {
    ExecCopySlot(row, stored);
    row->tts_tid = stored->tts_tid;
    row->tts_tableOid = stored->tts_tableOid;
  }
  ExecDropSingleTupleTableSlot(stored);
  return found;
}

bool fetch_by_ticket(Relation table, const ItemPointerData& ticket, TupleTableSlot* row) {
  if (same_tid(redeem_ticket(ticket), unplaced_tid())) flush_inserts();
  ItemPointerData tid = redeem_ticket(ticket);
  if (!is_remote(&tid)) return call([&] { return fetch_here(table, &tid, SnapshotAny, row); });
  fetch_new_row(table, tid, row);
  return true;
}

bool fetch(Relation table, ItemPointer tid, Snapshot snapshot, TupleTableSlot* row) {
  if (is_ticket(*tid)) return entry([=] { return fetch_by_ticket(table, *tid, row); });
  if (take_current_version(table, *tid)) snapshot = SnapshotAny;
  if (!is_remote(tid)) return fetch_here(table, tid, snapshot, row);
  return entry([=] { return remote_row::fetch(table, *tid, snapshot, row); });
}

TM_Result lock(Relation table, ItemPointer tid, Snapshot /*snapshot*/, TupleTableSlot* row, CommandId command,
               LockTupleMode mode, LockWaitPolicy policy, uint8 flags, TM_FailureData* failure) {
  const RowLock request{command, mode, policy, flags};
  const LockResult locked =
      entry([=] { return (is_remote(tid) ? remote_row::lock : lock_stored_row)(table, tid, row, request, failure); });
  if (!locked.forward) return locked.result;
  const Followed followed = entry([=] { return follow(RelationGetRelid(table), {*locked.forward, request}); });
  if (followed.result == TM_Ok) {
    *tid = failure->ctid = entry([=] { return followed.place.tid_here(); });
    fetch(table, tid, SnapshotAny, row);
  }
  failure->traversed = true;
  failure->xmax = followed.result == TM_SelfModified ? GetCurrentTransactionId() : FrozenTransactionId;
  failure->cmax = followed.command;
  return followed.result;
}

bool is_valid_tid(TableScanDesc scan, ItemPointer tid) { return is_remote(tid) || heap().tuple_tid_valid(scan, tid); }

void find_latest(TableScanDesc scan, ItemPointer tid) {
  entry([=] { find_current_version(scan->rs_rd, tid, scan->rs_snapshot); });
}

bool is_visible(Relation table, TupleTableSlot* row, Snapshot snapshot) {
  // Only a foreign key's check asks with this snapshot, and it passes over a row that is not visible.
  if (snapshot == SnapshotSelf && entry([=] { return has_parents_held(table, row); })) return false;
  if (!is_remote(&row->tts_tid)) return heap().tuple_satisfies_snapshot(table, row, snapshot);
  return entry([=] { return remote_row::fetch(table, row->tts_tid, snapshot, nullptr); });
}

bool fetch_for_index(IndexFetchTableData* scan, ItemPointer tid, Snapshot snapshot, TupleTableSlot* row,
                     bool* call_again, bool* all_dead) {
  if (!is_remote(tid)) return heap().index_fetch_tuple(scan, tid, snapshot, row, call_again, all_dead);
  *call_again = false;
  return fetch(scan->rel, tid, snapshot, row);
}

}  // namespace

const TableAmRoutine* table_proxy() {
  static const TableAmRoutine kProxy = [] {
    TableAmRoutine proxy = heap();
    proxy.tuple_insert = insert;
    proxy.multi_insert = insert_many;
    proxy.tuple_insert_speculative = insert_speculatively;
    proxy.tuple_complete_speculative = complete_speculation;
    proxy.tuple_delete = remove;
    proxy.tuple_update = update;
    proxy.tuple_lock = lock;
    proxy.tuple_fetch_row_version = fetch;
    proxy.tuple_tid_valid = is_valid_tid;
    proxy.tuple_get_latest_tid = find_latest;
    proxy.tuple_satisfies_snapshot = is_visible;
    proxy.index_fetch_tuple = fetch_for_index;
    return with_constraints(proxy);
  }();
  return &kProxy;
}

}  // namespace spindle::pg
