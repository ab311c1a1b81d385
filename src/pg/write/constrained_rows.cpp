#include "pg/write/constrained_rows.hpp"

#include "pg/base/names.hpp"
#include "pg/compat.hpp"
#include "pg/constraints/checks.hpp"
#include "pg/constraints/local_index.hpp"
#include "pg/remote/service.hpp"
#include "pg/txn/horizon.hpp"
#include "pg/write/index_proxy.hpp"
#include "pg/write/inserts.hpp"
#include "pg/write/rechecks.hpp"
#include "pg/write/remote_rows.hpp"

extern "C" {
#include "access/heapam.h"
#include "storage/bufmgr.h"
#include "utils/datum.h"
}

namespace spindle::pg {
namespace {

TableAmRoutine inner;

// Returns whether the table has constraints to check. The earlier rows are in their indexes by now, as a check
// requires.
bool before_storing(Relation table) {
  if (!wrap_constraint_indexes(table)) return false;
  if (is_batch_full() || deferrable_entry_count() >= kBatchEntries) flush_inserts();
  return true;
}

void insert(Relation table, TupleTableSlot* row, CommandId command, int options, BulkInsertStateData* bulk) {
  entry([=] { before_storing(table); });
  inner.tuple_insert(table, row, command, options, bulk);
  entry([&] { expect_entries({{&row, 1}, command}); });
}

void insert_many(Relation table, TupleTableSlot** rows, int count, CommandId command, int options,
                 BulkInsertStateData* bulk) {
  entry([=] { before_storing(table); });
  inner.multi_insert(table, rows, count, command, options, bulk);
  entry([=] { expect_entries({{rows, static_cast<size_t>(count)}, command}); });
}

// Keeps vacuum from giving the place of a row in the way to another before the statement has locked it.
struct StatementPin {
  static inline bool held = false;
  Scoped<bool> holding{held, true};
  Pin pin;
};

std::optional<RowPlace> row_in_way_of(Relation table, TupleTableSlot* row) {
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  std::vector<Sought> entries;
  for (const ConstraintIndexes all = constraint_indexes_of(table); const ConstraintIndexPtr& index : *all) {
    if (index->deferrable || !is_arbiter(table, row, index->id)) continue;
    LocalIndex local{table, index};
    if (!local.state().indisready) continue;
    if (auto entry = local.entry_of(row)) entries.push_back({index, std::move(*entry)});
  }
  return entries.empty() ? std::nullopt : find_row_in_way(entries);
}

size_t noted_before_speculation = 0;

void insert_speculatively(Relation table, TupleTableSlot* row, CommandId command, int options,
                          BulkInsertStateData* bulk, uint32 token) {
  const bool blocked = entry([=] {
    if (!StatementPin::held) make_in<StatementPin>(row->tts_mcxt);
    const auto in_way = before_storing(table) ? row_in_way_of(table, row) : std::nullopt;
    if (!in_way) return false;
    announce_conflict(table, in_way->tid_here());
    remote_row::mark_stored(table, row, unplaced_tid());
    return true;
  });
  if (!blocked) inner.tuple_insert_speculative(table, row, command, options, bulk, token);
  noted_before_speculation = noted_count();
  entry([&] { expect_entries({{&row, 1}, command, true}); });
}

// The node has confirmed its insertion already, so that is made speculative again. A mere delete would keep others
// waiting for the row, and leave it visible to this command.
const Service kRetract{"row.retract", [](core::Reader& request, core::Writer& /*reply*/) {
                         const OpenRelation table{request.get<RelationName>().resolve(RowExclusiveLock), NoLock};
                         const auto place = request.get<RowPlace>();
                         ItemPointerData tid = place.tid();
                         call([&] {
                           const Buffer buffer = ReadBuffer(table.get(), place.block);
                           LockBuffer(buffer, BUFFER_LOCK_EXCLUSIVE);
                           Page page = BufferGetPage(buffer);
                           auto* row =
                               reinterpret_cast<HeapTupleHeader>(PageGetItem(page, PageGetItemId(page, place.offset)));
                           HeapTupleHeaderSetSpeculativeToken(row, 1);
                           UnlockReleaseBuffer(buffer);
                           heap_abort_speculative(table.get(), &tid);
                         });
                       }};

void complete_speculation(Relation table, TupleTableSlot* row, uint32 token, bool succeeded) {
  inner.tuple_complete_speculative(table, row, token, succeeded);
  if (succeeded) return;
  entry([=] {
    forget_noted_from(noted_before_speculation);
    if (!is_remote(&row->tts_tid) || same_tid(row->tts_tid, unplaced_tid())) return;
    const RowPlace place = place_of(&row->tts_tid);
    kRetract.call(place.node, core::encode(RelationName::of(RelationGetRelid(table)), place));
  });
}

bool have_same_value(TupleTableSlot* one, TupleTableSlot* other, AttrNumber column) {
  const Form_pg_attribute type = TupleDescAttr(one->tts_tupleDescriptor, column - 1);
  return call([=] {
    NullableDatum first{};
    NullableDatum second{};
    first.value = slot_getattr(one, column, &first.isnull);
    second.value = slot_getattr(other, column, &second.isnull);
    if (first.isnull || second.isnull) return first.isnull == second.isnull;
    return datum_image_eq(first.value, second.value, type->attbyval, type->attlen);
  });
}

// Those of the immediate constraints in which the new version has the old one's entry.
std::vector<Oid> unchanged_indexes(Relation table, ItemPointer old_tid, TupleTableSlot* row) {
  const ConstraintIndexes indexes = constraint_indexes_of(table);
  std::vector<Oid> unchanged;
  TupleTableSlot* old = call([=] { return table_slot_create(table, nullptr); });
  if (call([=] { return inner.tuple_fetch_row_version(table, old_tid, SnapshotAny, old); })) {
    const auto stays = [=](AttrNumber column) { return have_same_value(old, row, column); };
    for (const ConstraintIndexPtr& index : *indexes) {
      if (!index->deferrable && std::ranges::all_of(index->columns, stays)) unchanged.push_back(index->id);
    }
  }
  call([=] { ExecDropSingleTupleTableSlot(old); });
  return unchanged;
}

TM_Result update(Relation table, ItemPointer tid, TupleTableSlot* row, CommandId command, Snapshot snapshot,
                 Snapshot crosscheck, bool wait, TM_FailureData* failure, LockTupleMode* mode,
                 compat::IndexUpdates* indexes) {
  return entry([=] {
    const auto store = [=] {
      return inner.tuple_update(table, tid, row, command, snapshot, crosscheck, wait, failure, mode, indexes);
    };
    if (!before_storing(table)) return call(store);
    const NodeId old_node = place_of(tid).node;
    std::vector<Oid> unchanged = unchanged_indexes(table, tid, row);
    const TM_Result result = call(store);
    if (result != TM_Ok) return result;
    if (place_of(&row->tts_tid).node != old_node) unchanged.clear();
    // The node has indexed the row, but the index proxy has yet to see its entries.
    if (is_remote(&row->tts_tid) && unchanged.size() < constraint_indexes_of(table)->size()) {
      *indexes = compat::kUpdateAllIndexes;
    }
    expect_entries({{&row, 1}, command, false, std::move(unchanged)});
    return result;
  });
}

// Two fetch under SnapshotSelf: a deferrable constraint's recheck, and btree, which holds a page lock meanwhile.
bool fetch_for_index(IndexFetchTableData* scan, ItemPointer tid, Snapshot snapshot, TupleTableSlot* row,
                     bool* call_again, bool* all_dead) {
  if (is_remote(tid) && entry([=] { return fetch_stand_in(*tid, row); })) return true;
  const bool found = inner.index_fetch_tuple(scan, tid, snapshot, row, call_again, all_dead);
  if (found && snapshot == SnapshotSelf && INTERRUPTS_CAN_BE_PROCESSED()) {
    entry([=] { expect_recheck(scan->rel, row->tts_tid); });
  }
  return found;
}

}  // namespace

TableAmRoutine with_constraints(const TableAmRoutine& storing) {
  TableAmRoutine outer = inner = storing;
  outer.tuple_insert = insert;
  outer.multi_insert = insert_many;
  outer.tuple_insert_speculative = insert_speculatively;
  outer.tuple_complete_speculative = complete_speculation;
  outer.tuple_update = update;
  outer.index_fetch_tuple = fetch_for_index;
  return outer;
}

}  // namespace spindle::pg
