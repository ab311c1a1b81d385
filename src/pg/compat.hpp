// Every difference between PostgreSQL 15 and 18 that concerns us.
#pragma once

#include "pg/base/postgres.hpp"

static_assert(PG_VERSION_NUM >= 150000 && PG_VERSION_NUM < 190000, "Spindle needs PostgreSQL 15 to 18");

extern "C" {
#include "access/multixact.h"
#include "catalog/index.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_database.h"
#include "commands/explain.h"
#include "commands/tablecmds.h"
#include "commands/vacuum.h"
#include "libpq/libpq.h"
#include "optimizer/cost.h"
#include "parser/parse_node.h"
#include "pgstat.h"
#include "storage/latch.h"
#include "storage/proc.h"
#include "storage/procarray.h"
#include "storage/sinvaladt.h"
#include "utils/acl.h"
#include "utils/guc_tables.h"
#if PG_VERSION_NUM >= 160000
#include "varatt.h"
#endif
#if PG_VERSION_NUM >= 180000
#include "commands/explain_format.h"
#include "commands/explain_state.h"
#endif
}

namespace spindle::pg::compat {

// Waiting

inline WaitEventSet* create_lasting_wait_event_set(int events) {
#if PG_VERSION_NUM >= 170000
  return CreateWaitEventSet(nullptr, events);
#else
  return CreateWaitEventSet(TopMemoryContext, events);
#endif
}

inline bool client_input_is_buffered() {
#if PG_VERSION_NUM >= 170000
  return pq_buffer_remaining_data() > 0;
#else
  return pq_buffer_has_data();
#endif
}

// Processes and their locks

inline LocalTransactionId local_transaction_id(const PGPROC& process) {
#if PG_VERSION_NUM >= 170000
  return process.vxid.lxid;
#else
  return process.lxid;
#endif
}

inline bool is_background(const PGPROC& process) {
#if PG_VERSION_NUM >= 180000
  return !process.isRegularBackend;
#else
  return process.isBackgroundWorker;
#endif
}

// Both need the lock's partition to be locked.
inline std::vector<const PROCLOCK*> claims_on(LOCK& lock) {
  std::vector<const PROCLOCK*> claims;
#if PG_VERSION_NUM >= 160000
  auto* const head = &lock.procLocks.head;
#else
  auto* const head = &lock.procLocks;
#endif
  for (auto* link = head->next; link != head; link = link->next) {
    claims.push_back(reinterpret_cast<PROCLOCK*>(reinterpret_cast<char*>(link) - offsetof(PROCLOCK, lockLink)));
  }
  return claims;
}

inline std::vector<const PGPROC*> queued_ahead_of(const PGPROC& waiter) {
  std::vector<const PGPROC*> ahead;
#if PG_VERSION_NUM >= 160000
  auto* link = waiter.waitLock->waitProcs.dlist.head.next;
#else
  auto* link = waiter.waitLock->waitProcs.links.next;
#endif
  for (; link != &waiter.links; link = link->next) {
    ahead.push_back(reinterpret_cast<PGPROC*>(reinterpret_cast<char*>(link) - offsetof(PGPROC, links)));
  }
  return ahead;
}

// Settings

inline std::span<config_generic*> all_settings() {
#if PG_VERSION_NUM >= 160000
  int count = 0;
  config_generic** settings = get_guc_variables(&count);
  return {settings, static_cast<size_t>(count)};
#else
  return {get_guc_variables(), static_cast<size_t>(GetNumConfigOptions())};
#endif
}

// May be null.
inline const config_generic* find_setting(const char* name) {
#if PG_VERSION_NUM >= 160000
  return find_option(name, false, true, ERROR);
#else
  for (const config_generic* setting : all_settings()) {
    if (pg_strcasecmp(setting->name, name) == 0) return setting;
  }
  return nullptr;
#endif
}

// Storing rows

inline Oid primary_key_index(Relation table) {
#if PG_VERSION_NUM >= 180000
  return RelationGetPrimaryKeyIndex(table, true);
#else
  return RelationGetPrimaryKeyIndex(table);
#endif
}

#if PG_VERSION_NUM >= 160000
using IndexUpdates = TU_UpdateIndexes;
inline constexpr IndexUpdates kUpdateNoIndex = TU_None;
inline constexpr IndexUpdates kUpdateAllIndexes = TU_All;
#else
using IndexUpdates = bool;
inline constexpr IndexUpdates kUpdateNoIndex = false;
inline constexpr IndexUpdates kUpdateAllIndexes = true;
#endif

// With `conflict`, a duplicate in one of the arbiters sets it. Returns the indexes that may have a duplicate.
inline List* insert_index_entries(ResultRelInfo* target, TupleTableSlot* row, EState* executor,
                                  [[maybe_unused]] bool only_summarizing, bool* conflict, List* arbiters) {
#if PG_VERSION_NUM >= 160000
  return ExecInsertIndexTuples(target, row, executor, only_summarizing, conflict != nullptr, conflict, arbiters,
                               only_summarizing);
#else
  return ExecInsertIndexTuples(target, row, executor, false, conflict != nullptr, conflict, arbiters);
#endif
}

inline bool find_conflict(ResultRelInfo* target, TupleTableSlot* row, EState* executor, List* arbiters,
                          ItemPointer found) {
#if PG_VERSION_NUM >= 180000
  ItemPointerData none;
  ItemPointerSetInvalid(&none);
  return !ExecCheckIndexConstraints(target, row, executor, found, &none, arbiters);
#else
  return !ExecCheckIndexConstraints(target, row, executor, found, arbiters);
#endif
}

// Planning

// Whether the range stands for a query's groups, rather than for rows that it reads.
inline bool is_grouping([[maybe_unused]] const RangeTblEntry* range) {
#if PG_VERSION_NUM >= 180000
  return range->rtekind == RTE_GROUP;
#else
  return false;
#endif
}

using Walker = bool (*)(Node*, void*);

#if PG_VERSION_NUM >= 160000
inline bool walk_expression(Node* node, Walker walker, void* context) {
  return expression_tree_walker_impl(node, walker, context);
}
inline bool walk_query(Query* query, Walker walker, void* context) {
  return query_tree_walker_impl(query, walker, context, 0);
}
inline bool walk_plan_state(PlanState* node, bool (*walker)(PlanState*, void*)) {
  return planstate_tree_walker_impl(node, walker, nullptr);
}

inline void waive_privileges(Query* query) {
  ListCell* cell = nullptr;
  foreach (cell, query->rteperminfos) lfirst_node(RTEPermissionInfo, cell)->requiredPerms = 0;
}

inline List* group_clauses(PlannerInfo* root) { return root->processed_groupClause; }
#else
// Its prototypes leave the walker's parameters open, which C++ reads as none.
template <class Result, class Tree>
auto untyped(Result (*walker)(Tree*, void*)) {
  return reinterpret_cast<Result (*)()>(reinterpret_cast<void (*)()>(walker));
}
inline bool walk_expression(Node* node, Walker walker, void* context) {
  return expression_tree_walker(node, untyped(walker), context);
}
inline bool walk_query(Query* query, Walker walker, void* context) {
  return query_tree_walker(query, untyped(walker), context, 0);
}
inline bool walk_plan_state(PlanState* node, bool (*walker)(PlanState*, void*)) {
  return planstate_tree_walker(node, untyped(walker), nullptr);
}

inline void waive_privileges(Query* query) {
  ListCell* cell = nullptr;
  foreach (cell, query->rtable) lfirst_node(RangeTblEntry, cell)->requiredPerms = 0;
}

inline List* group_clauses(PlannerInfo* root) { return root->parse->groupClause; }
#endif

inline void copy_privilege_checks([[maybe_unused]] const Query* query, [[maybe_unused]] PlannedStmt* statement) {
#if PG_VERSION_NUM >= 160000
  statement->permInfos = query->rteperminfos;
#endif
}

#if PG_VERSION_NUM >= 180000
inline bool names_old_or_new_row(const Var* column) { return column->varreturningtype != VAR_RETURNING_DEFAULT; }
inline List* grouping_expressions(const RangeTblEntry* range) { return range->groupexprs; }
inline Oid sort_operator(const PathKey* key, Oid type) {
  return get_opfamily_member_for_cmptype(key->pk_opfamily, type, type, key->pk_cmptype);
}
#else
inline bool names_old_or_new_row(const Var* /*column*/) { return false; }
inline List* grouping_expressions(const RangeTblEntry* /*range*/) { return NIL; }
inline Oid sort_operator(const PathKey* key, Oid type) {
  return get_opfamily_member(key->pk_opfamily, type, type, static_cast<int16>(key->pk_strategy));
}
#endif

inline Cost sort_cost(PlannerInfo* root, double rows, int width, double limit) {
  Path sort{};
#if PG_VERSION_NUM >= 180000
  cost_sort(&sort, root, NIL, 0, 0, rows, width, 0, work_mem, limit);
#else
  cost_sort(&sort, root, NIL, 0, rows, width, 0, work_mem, limit);
#endif
  return sort.total_cost;
}

// Schema changes

inline bool owns_type(Oid type) {
#if PG_VERSION_NUM >= 160000
  return object_ownercheck(TypeRelationId, type, GetUserId());
#else
  return pg_type_ownercheck(type, GetUserId());
#endif
}

#if PG_VERSION_NUM >= 170000
inline constexpr RangeVarGetRelidCallback kMayRefresh = RangeVarCallbackMaintainsTable;
#else
inline constexpr RangeVarGetRelidCallback kMayRefresh = RangeVarCallbackOwnsTable;
#endif

inline bool has_period([[maybe_unused]] const FormData_pg_constraint& foreign_key) {
#if PG_VERSION_NUM >= 180000
  return foreign_key.conperiod;
#else
  return false;
#endif
}

inline void replace_with_empty_file(Relation relation) {
#if PG_VERSION_NUM >= 160000
  RelationSetNewRelfilenumber(relation, relation->rd_rel->relpersistence);
#else
  RelationSetNewRelfilenode(relation, relation->rd_rel->relpersistence);
#endif
}

inline SubTransactionId subtransaction_of_new_file(Relation relation) {
#if PG_VERSION_NUM >= 160000
  return relation->rd_newRelfilelocatorSubid;
#else
  return relation->rd_newRelfilenodeSubid;
#endif
}

inline void rebuild_indexes(Oid relid) {
  ReindexParams parameters{};
#if PG_VERSION_NUM >= 170000
  reindex_relation(nullptr, relid, REINDEX_REL_PROCESS_TOAST, &parameters);
#else
  reindex_relation(relid, REINDEX_REL_PROCESS_TOAST, &parameters);
#endif
}

// Growth

inline Oid relid_of(const PgStat_TableStatus& statistics) {
#if PG_VERSION_NUM >= 160000
  return statistics.id;
#else
  return statistics.t_id;
#endif
}

// May be null.
inline const PGPROC* process_of(VirtualTransactionId transaction) {
#if PG_VERSION_NUM >= 170000
  return ProcNumberGetProc(transaction.procNumber);
#else
  return BackendIdGetProc(transaction.backendId);
#endif
}

inline bool holds_lock(const LOCKTAG& tag, LOCKMODE mode) {
#if PG_VERSION_NUM >= 170000
  return LockHeldByMe(&tag, mode, false);
#else
  return LockHeldByMe(&tag, mode);
#endif
}

inline bool owns_relation(Oid relid) {
#if PG_VERSION_NUM >= 160000
  return object_ownercheck(RelationRelationId, relid, GetUserId());
#else
  return pg_class_ownercheck(relid, GetUserId());
#endif
}

inline IndexScanDesc begin_index_scan(Relation table, Relation index, Snapshot snapshot, std::span<ScanKeyData> keys) {
  const auto count = static_cast<int>(keys.size());
#if PG_VERSION_NUM >= 180000
  IndexScanDesc scan = index_beginscan(table, index, snapshot, nullptr, count, 0);
#else
  IndexScanDesc scan = index_beginscan(table, index, snapshot, count, 0);
#endif
  index_rescan(scan, keys.data(), count, nullptr, 0);
  return scan;
}

// Statistics

inline bool may_analyze(Oid relid) {
#if PG_VERSION_NUM >= 170000
  if (pg_class_aclcheck(relid, GetUserId(), ACL_MAINTAIN) == ACLCHECK_OK) return true;
#endif
#if PG_VERSION_NUM >= 160000
  return owns_relation(relid) || object_ownercheck(DatabaseRelationId, MyDatabaseId, GetUserId());
#else
  return owns_relation(relid) || pg_database_ownercheck(MyDatabaseId, GetUserId());
#endif
}

// A scan_analyze_next_block that reads nothing.
#if PG_VERSION_NUM >= 170000
inline bool pass_over_sampled_page(TableScanDesc /*scan*/, ReadStream* stream) {
  BufferAccessStrategy unused = nullptr;
  return read_stream_next_block(stream, &unused) != InvalidBlockNumber;
}
#else
inline bool pass_over_sampled_page(TableScanDesc /*scan*/, BlockNumber /*page*/, BufferAccessStrategy /*strategy*/) {
  return true;
}
#endif

inline void report_analysis(Relation table, int64 live_rows, int64 dead_rows) {
#if PG_VERSION_NUM >= 180000
  pgstat_report_analyze(table, live_rows, dead_rows, false, GetCurrentTimestamp());
#else
  pgstat_report_analyze(table, live_rows, dead_rows, false);
#endif
}

// In pg_class, in place.
inline void set_size(Relation relation, BlockNumber pages, double rows) {
  const FormData_pg_class& old = *relation->rd_rel;
#if PG_VERSION_NUM >= 180000
  vac_update_relstats(relation, pages, rows, old.relallvisible, old.relallfrozen, old.relhasindex, InvalidTransactionId,
                      InvalidMultiXactId, nullptr, nullptr, true);
#else
  vac_update_relstats(relation, pages, rows, old.relallvisible, old.relhasindex, InvalidTransactionId,
                      InvalidMultiXactId, nullptr, nullptr, true);
#endif
}

// Sequences and COPY

// Copies an expression or a query, passing each of its children through `mutator`.
inline Node* mutate_children(Node* node, Node* (*mutator)(Node*, void*), void* context) {
#if PG_VERSION_NUM >= 160000
  const auto callback = mutator;
#else
  const auto callback = untyped(mutator);
#endif
  if (!IsA(node, Query)) return expression_tree_mutator(node, callback, context);
  return reinterpret_cast<Node*>(query_tree_mutator(castNode(Query, node), callback, context, 0));
}

inline bool holds_relation_lock(Oid relid, LOCKMODE mode) {
  LOCKTAG tag;
  SET_LOCKTAG_RELATION(tag, MyDatabaseId, relid);
#if PG_VERSION_NUM >= 170000
  return LockHeldByMe(&tag, mode, false);
#else
  return LockHeldByMe(&tag, mode);
#endif
}

inline void check_insert_privilege(ParseState* parser, ParseNamespaceItem* target, Bitmapset* columns) {
#if PG_VERSION_NUM >= 160000
  target->p_perminfo->requiredPerms = ACL_INSERT;
  target->p_perminfo->insertedCols = columns;
  ExecCheckPermissions(parser->p_rtable, parser->p_rteperminfos, true);
#else
  target->p_rte->requiredPerms = ACL_INSERT;
  target->p_rte->insertedCols = columns;
  ExecCheckRTPerms(parser->p_rtable, true);
#endif
}

// Where a CopyFromState keeps the default of a column, or null if it uses none.
ExprState** copy_default(auto* copy, int column) {
#if PG_VERSION_NUM >= 160000
  return copy->defexprs[column - 1] != nullptr ? &copy->defexprs[column - 1] : nullptr;
#else
  const int index = std::find(copy->defmap, copy->defmap + copy->num_defaults, column - 1) - copy->defmap;
  return index < copy->num_defaults ? &copy->defexprs[index] : nullptr;
#endif
}

// Nodes and databases

}  // namespace spindle::pg::compat
