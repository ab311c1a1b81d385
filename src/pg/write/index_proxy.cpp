#include "pg/write/index_proxy.hpp"

#include <unordered_map>

#include "pg/catalog/tables.hpp"
#include "pg/constraints/checks.hpp"
#include "pg/constraints/local_index.hpp"
#include "pg/constraints/violations.hpp"
#include "pg/rows/stored_table.hpp"
#include "pg/write/rechecks.hpp"
#include "pg/write/routed_tables.hpp"

extern "C" {
#include "access/amapi.h"
#include "access/relscan.h"
#include "storage/sinval.h"
}

namespace spindle::pg {
namespace {

struct OwnFunctions {
  aminsert_function insert;
  amgettuple_function get_tuple;
};
std::unordered_map<Oid, OwnFunctions> by_access_method;

struct {
  std::vector<TupleTableSlot*> rows;
  CommandId command = InvalidCommandId;
  bool speculative = false;
  std::vector<Oid> unchanged;
} expected;

struct TableRow {
  Oid relid = InvalidOid;
  ItemPointerData tid{};
};
TableRow to_recheck;
TableRow in_way;
bool in_way_confirmed = false;

// What the scan that follows an exclusion index's new entry is to find: a copy of the row, or nothing.
struct {
  Oid index = InvalidOid;
  TupleTableSlot* stand_in = nullptr;
} verdict;

ItemPointerData stand_in_tid() {
  ItemPointerData tid = unplaced_tid();
  ++tid.ip_posid;
  return tid;
}

// Whether this site's index passes over others' uncommitted rows, and leaves them to the origin's check. That can
// overtake a row whose writer is waiting for this transaction, where the index would wait in turn.
bool leaves_rivals_to_origin(Relation table, Relation index) {
  if (!index->rd_index->indisvalid || storage_of(RelationGetRelid(table)) != Storage::kSpread) return false;
  const ConstraintIndexPtr described = constraint_index(table, RelationGetRelid(index));
  return described && described->spans_nodes && !described->deferrable &&
         !recorded_layout(table->rd_id)->placement().wholly_at(this_node());
}

struct IndexEntry {
  Relation table;
  Relation index;
  const Datum* values;
  const bool* nulls;
  ItemPointerData tid;
  bool rivals_left = false;

  // Empty if this site's own index can judge it.
  [[nodiscard]] std::optional<Sought> for_other_nodes() const {
    const bool is_here = !is_remote(&tid);
    if (is_here && (table->rd_tableam == GetHeapamTableAmRoutine() || StoredTable::is_indexing())) return std::nullopt;
    ConstraintIndexPtr described = constraint_index(table, RelationGetRelid(index));
    if (!described) return std::nullopt;
    if (is_here && !rivals_left &&
        (!described->spans_nodes || recorded_layout(table->rd_id)->placement().wholly_at(this_node()))) {
      return std::nullopt;
    }
    auto entry = described->entry_of(values, nulls);
    if (!entry) return std::nullopt;
    return Sought{std::move(described), std::move(*entry)};
  }

  [[nodiscard]] bool arbitrates() const {
    return expected.speculative && is_arbiter(table, expected.rows.front(), RelationGetRelid(index));
  }

  // A speculative row may be gone by the time of its batch.
  [[nodiscard]] bool is_in_doubt_now(Sought entry) const {
    if (expected.speculative) return !entries_in_doubt({&entry, 1}, only_node_for(entry, place_of(&tid).node)).empty();
    note_deferrable_entry(std::move(entry), tid);
    return false;
  }

  // Whether PostgreSQL must hear of a conflict.
  [[nodiscard]] bool is_opposed() const {
    if (in_way.relid == RelationGetRelid(table)) return arbitrates();
    auto sought = for_other_nodes();
    if (!sought) return false;
    const OwnedContext scratch;
    const Scoped in{CurrentMemoryContext, scratch.get()};
    if (sought->index->deferrable) return is_in_doubt_now(std::move(*sought));
    if (arbitrates()) return !may_stay(*sought, expected.command);
    if (std::ranges::count(expected.unchanged, index->rd_id) == 0) note_entry(std::move(*sought), expected.command);
    return false;
  }

  // Among the rows here whose fate is settled. Unless `may_fail`, a conflict is an error.
  [[nodiscard]] bool is_unique_here(bool may_fail) const {
    const ConstraintIndexPtr described = constraint_index(table, RelationGetRelid(index));
    const std::string entry = described->entry_of(values, nulls).value();
    for (const FoundRow& row : LocalIndex{table, described}.find(entry)) {
      if (same_tid(row.tid, tid) || row.inserter != InvalidTransactionId || row.deleter != InvalidTransactionId)
        continue;
      if (may_fail) return false;
      throw violation(*described, entry, row.entry);
    }
    return true;
  }

  // Returns false if that is for this site's own index to do.
  [[nodiscard]] bool recheck_at_nodes() const {
    const auto sought = for_other_nodes();
    const OwnedContext scratch;
    const Scoped in{CurrentMemoryContext, scratch.get()};
    if (sought) recheck(*sought, place_of(&tid));
    return sought.has_value();
  }
};

// PostgreSQL does not look for what conflicts with a NULL.
void give_verdict(const IndexEntry& entry, bool opposed) {
  if (std::ranges::count(std::span{entry.nulls, static_cast<size_t>(entry.index->rd_index->indnkeyatts)}, true) > 0)
    return;
  verdict = {RelationGetRelid(entry.index), nullptr};
  for (TupleTableSlot* row : opposed ? expected.rows : std::vector<TupleTableSlot*>{}) {
    if (same_tid(row->tts_tid, entry.tid)) verdict.stand_in = row;
  }
}

bool insert_entry(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table, IndexUniqueCheck check,
                  bool unchanged, IndexInfo* info) {
  const aminsert_function insert_here = by_access_method[index->rd_rel->relam].insert;
  if (check == UNIQUE_CHECK_EXISTING) {
    const IndexEntry stored{table, index, values, nulls, std::exchange(to_recheck, {}).tid};
    return entry([&] { return stored.recheck_at_nodes(); }) ||
           insert_here(index, values, nulls, tid, table, check, unchanged, info);
  }
  const bool excludes = index->rd_index->indisexclusion;
  IndexEntry added{table, index, values, nulls, *tid};
  bool alone = true;
  if (!is_remote(tid)) {
    added.rivals_left =
        !excludes && check != UNIQUE_CHECK_NO && entry([=] { return leaves_rivals_to_origin(table, index); });
    alone = insert_here(index, values, nulls, tid, table, added.rivals_left ? UNIQUE_CHECK_PARTIAL : check, unchanged,
                        info);
    if (added.rivals_left && !alone) alone = entry([&] { return added.is_unique_here(check == UNIQUE_CHECK_PARTIAL); });
  }
  if (!excludes && (check == UNIQUE_CHECK_NO || (check == UNIQUE_CHECK_PARTIAL && !alone))) return alone;
  return entry([&] {
    const bool opposed = added.is_opposed();
    if (excludes && (opposed || is_remote(tid))) give_verdict(added, opposed);
    return alone && !opposed;
  });
}

bool recheck_exclusion(IndexScanDesc scan) {
  IndexValues sought;
  for (int i = 0; i < scan->numberOfKeys; ++i) sought.values.at(i) = scan->keyData[i].sk_argument;
  const ItemPointerData tid = std::exchange(to_recheck, {}).tid;
  return IndexEntry{scan->heapRelation, scan->indexRelation, sought.values.data(), sought.nulls.data(), tid}
      .recheck_at_nodes();
}

// Whoever was writing the row has been waited for.
bool find_settled(IndexScanDesc scan, const ItemPointerData& tid) {
  scan->xs_heaptid = tid;
  scan->xs_recheck = false;
  scan->xs_snapshot->xmin = scan->xs_snapshot->xmax = InvalidTransactionId;
  return true;
}

bool next_but_for_rivals(IndexScanDesc scan, ScanDirection direction) {
  while (by_access_method[scan->indexRelation->rd_rel->relam].get_tuple(scan, direction)) {
    SnapshotData dirty{.snapshot_type = SNAPSHOT_DIRTY};
    ItemPointerData tid = scan->xs_heaptid;
    if (!table_index_fetch_tuple_check(scan->heapRelation, &tid, &dirty, nullptr) || dirty.xmin == InvalidTransactionId)
      return true;
    scan->kill_prior_tuple = false;
  }
  return false;
}

bool next_entry(IndexScanDesc scan, ScanDirection direction) {
  const FormData_pg_index& index = *scan->indexRelation->rd_index;
  if (scan->xs_snapshot->snapshot_type == SNAPSHOT_DIRTY) {
    if (std::exchange(verdict.index, InvalidOid) == index.indexrelid) {
      return verdict.stand_in != nullptr && find_settled(scan, stand_in_tid());
    }
    if (in_way_confirmed && in_way.relid == index.indrelid) return find_settled(scan, std::exchange(in_way, {}).tid);
    const bool is_recheck = to_recheck.relid == index.indrelid && index.indisexclusion && !index.indimmediate;
    if (is_recheck && entry([=] { return recheck_exclusion(scan); })) return false;
    if (!LocalIndex::is_searching() &&
        entry([=] { return leaves_rivals_to_origin(scan->heapRelation, scan->indexRelation); })) {
      return next_but_for_rivals(scan, direction);
    }
  }
  return by_access_method[scan->indexRelation->rd_rel->relam].get_tuple(scan, direction);
}

}  // namespace

// Each open index has its own copy of these function pointers, and keeps it until it is closed.
void wrap_indexes(Relation table) {
  for (const Oid id : indexes_of(table)) {
    Relation index = call([=] { return RelationIdGetRelation(id); });
    if (index == nullptr) continue;
    IndexAmRoutine* methods = index->rd_indam;
    if (methods->aminsert != insert_entry) {
      by_access_method[index->rd_rel->relam] = {methods->aminsert, methods->amgettuple};
      methods->aminsert = insert_entry;
      if (methods->amgettuple != nullptr) methods->amgettuple = next_entry;
    }
    RelationClose(index);
  }
}

bool wrap_constraint_indexes(Relation table) {
  const bool has_some =
      storage_of(RelationGetRelid(table)) == Storage::kSpread && !constraint_indexes_of(table)->empty();
  if (has_some) wrap_indexes(table);
  return has_some;
}

void expect_entries(NewRows rows) {
  expected.rows.assign(rows.rows.begin(), rows.rows.end());
  expected.command = rows.command;
  expected.speculative = rows.speculative;
  expected.unchanged = std::move(rows.unchanged);
  to_recheck = {};
}

// The index is not open yet, so an invalidation would unwrap it. Opening it under a lock that we hold reads none.
void expect_recheck(Relation table, const ItemPointerData& row) {
  for (const Oid index : indexes_of(table)) call([=] { LockRelationOid(index, RowExclusiveLock); });
  for (std::optional<uint64> before;
       std::exchange(before, SharedInvalidMessageCounter) != SharedInvalidMessageCounter;) {
    wrap_indexes(table);
  }
  to_recheck = {RelationGetRelid(table), row};
}

bool fetch_stand_in(const ItemPointerData& tid, TupleTableSlot* row) {
  if (!same_tid(tid, stand_in_tid())) return false;
  call([=] { ExecCopySlot(row, verdict.stand_in); });
  row->tts_tid = tid;
  return true;
}

bool is_arbiter(Relation table, const TupleTableSlot* row, Oid index) {
  const std::vector<std::string> names = conflict_arbiters(table, row);
  const OpenRelation relation{index, NoLock};
  return names.empty() || std::ranges::count(names, RelationGetRelationName(relation.get())) > 0;
}

void announce_conflict(Relation table, const ItemPointerData& with) {
  in_way = {RelationGetRelid(table), with};
  in_way_confirmed = false;
}

// PostgreSQL finds a row that is stored here by itself.
void confirm_conflict() {
  in_way_confirmed = true;
  if (!is_remote(&in_way.tid)) in_way = {};
}

void forget_conflict() {
  in_way = to_recheck = {};
  verdict = {};
}

}  // namespace spindle::pg
