#include "pg/write/index_proxy.hpp"

#include <unordered_map>

#include "pg/base/error.hpp"
#include "pg/rows/remote_tid.hpp"

extern "C" {
#include "access/amapi.h"
}

namespace spindle::pg {
namespace {

struct OwnFunctions {
  aminsert_function insert;
  amgettuple_function get_tuple;
};
std::unordered_map<Oid, OwnFunctions> by_access_method;

struct {
  Oid relid = InvalidOid;
  ItemPointerData with{};
  bool confirmed = false;
} conflict;

bool insert_entry(Relation index, Datum* values, bool* nulls, ItemPointer tid, Relation table, IndexUniqueCheck check,
                  bool unchanged, IndexInfo* info) {
  if (is_remote(tid)) return conflict.relid != RelationGetRelid(table);
  return by_access_method[index->rd_rel->relam].insert(index, values, nulls, tid, table, check, unchanged, info);
}

bool next_entry(IndexScanDesc scan, ScanDirection direction) {
  if (conflict.relid != scan->indexRelation->rd_index->indrelid || scan->xs_snapshot->snapshot_type != SNAPSHOT_DIRTY) {
    return by_access_method[scan->indexRelation->rd_rel->relam].get_tuple(scan, direction);
  }
  scan->xs_heaptid = conflict.with;
  scan->xs_recheck = false;
  // The node has waited for whoever was writing the row.
  scan->xs_snapshot->xmin = scan->xs_snapshot->xmax = InvalidTransactionId;
  if (conflict.confirmed) forget_conflict();
  return true;
}

}  // namespace

// Each open index has its own copy of these function pointers, and keeps it until it is closed.
void wrap_indexes(Relation table) {
  List* indexes = call([=] { return RelationGetIndexList(table); });
  for (int i = 0; i < list_length(indexes); ++i) {
    Relation index = call([=] { return RelationIdGetRelation(list_nth_oid(indexes, i)); });
    if (index == nullptr) continue;
    IndexAmRoutine* methods = index->rd_indam;
    if (methods->aminsert != insert_entry) {
      by_access_method[index->rd_rel->relam] = {methods->aminsert, methods->amgettuple};
      methods->aminsert = insert_entry;
      if (methods->amgettuple != nullptr) methods->amgettuple = next_entry;
    }
    RelationClose(index);
  }
  list_free(indexes);
}

void announce_conflict(Relation table, const ItemPointerData& with) {
  conflict = {RelationGetRelid(table), with, false};
}

void confirm_conflict() { conflict.confirmed = true; }

void forget_conflict() { conflict = {}; }

}  // namespace spindle::pg
