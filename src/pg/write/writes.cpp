#include "pg/write/writes.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/txn/statements.hpp"
#include "pg/write/index_proxy.hpp"
#include "pg/write/inserts.hpp"
#include "pg/write/new_rows.hpp"
#include "pg/write/parent_locks.hpp"
#include "pg/write/table_proxy.hpp"
#include "pg/write/tickets.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "parser/parsetree.h"
#include "replication/logicalworker.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

ExecutorStart_hook_type next_start = nullptr;
ExecutorFinish_hook_type next_finish = nullptr;
ProcessUtility_hook_type next_utility = nullptr;

using Routes = std::unique_ptr<RoutedWrites>;

void put_proxy_under(Oid relid, Routes& routes) {
  if (!routes) routes = std::make_unique<RoutedWrites>(table_proxy());
  routes->add(relid);
}

void route(Oid relid, Routes& routes) {
  if (storage_of(relid) != Storage::kSpread) return;
  // Only a foreign key's own queries run in this mode.
  if (settings.local_only && InNoForceRLSOperation()) {
    throw unsupported("enforcing a foreign key with sd.local_only on").detail("It would miss other nodes' rows.");
  }
  check_snapshot_has_time();
  put_proxy_under(relid, routes);
}

void route_target(Oid relid, char kind, CmdType command, Routes& routes) {
  if (kind != RELKIND_PARTITIONED_TABLE) {
    if (!settings.local_only) check_usable(relid);
    // For its foreign keys to be checked in batches.
    if (command == CMD_INSERT && storage_of(relid) == Storage::kPlain && references_spread_table(relid)) {
      put_proxy_under(relid, routes);
    }
    route(relid, routes);
    // ON CONFLICT looks into the indexes before it turns to the table.
    if (command == CMD_INSERT && routes) wrap_constraint_indexes(OpenRelation{relid, NoLock}.get());
    return;
  }
  // Any partition may get a row, and must not begin to spread unseen in the meantime.
  const List* partitions = call([=] { return find_all_inheritors(relid, RowExclusiveLock, nullptr); });
  for (int i = 0; i < list_length(partitions); ++i)
    route_target(list_nth_oid(partitions, i), RELKIND_RELATION, command, routes);
}

bool names_system_column(Node* node, void* /*context*/) {
  if (const auto* column = NODE_AS(Var, node))
    return column->varattno < 0 && column->varattno != TableOidAttributeNumber;
  return node != nullptr && compat::walk_expression(node, names_system_column, nullptr);
}

// An UPDATE of a partitioned table names only the partitions that it reads, but may move rows to any.
void route_modification(const Plan* plan, const PlannedStmt* statement, Routes& routes) {
  if (plan == nullptr || !IsA(plan, ModifyTable)) return;
  const auto* modification = reinterpret_cast<const ModifyTable*>(plan);
  if (modification->rootRelation != 0 && (modification->operation == CMD_MERGE || modification->partColsUpdated)) {
    const RangeTblEntry* root = rt_fetch(modification->rootRelation, statement->rtable);
    route_target(root->relid, root->relkind, modification->operation, routes);
  }
  if (routes && call([=] { return names_system_column(as_node(modification->returningLists), nullptr); })) {
    routes->return_system_columns();
  }
}

void route_statement(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  if ((statement->resultRelations == NIL && statement->rowMarks == NIL) || !is_scalable_database()) return;
  Routes routes;
  for (int i = 0; i < list_length(statement->resultRelations); ++i) {
    const RangeTblEntry* target = rt_fetch(list_nth_int(statement->resultRelations, i), statement->rtable);
    route_target(target->relid, target->relkind, statement->commandType, routes);
  }
  route_modification(statement->planTree, statement, routes);
  for (const Plan* subplan : each<Plan>(statement->subplans)) route_modification(subplan, statement, routes);
  for (const PlanRowMark* mark : each<PlanRowMark>(statement->rowMarks)) {
    const RangeTblEntry* marked = rt_fetch(mark->rti, statement->rtable);
    if (marked->rtekind == RTE_RELATION && !mark->isParent) route(marked->relid, routes);
  }
  if (!routes) return;
  routes->set_executor(query->estate);
  make_in<Routes>(query->estate->es_query_cxt, std::move(routes));
}

void on_start(QueryDesc* query, int flags) {
  entry(flush_inserts);
  (next_start != nullptr ? next_start : standard_ExecutorStart)(query, flags);
  if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0) entry([=] { route_statement(query); });
}

// Before, for the sake of AFTER triggers; and after, since finishing also runs the rest of a writable CTE.
void on_finish(QueryDesc* query) {
  entry(flush_inserts);
  (next_finish != nullptr ? next_finish : standard_ExecutorFinish)(query);
  entry(finish_writes);
}

void on_utility(PlannedStmt* statement, const char* text, bool read_only_tree, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                QueryCompletion* completion) {
  if (IsTransactionState()) {
    entry([] {
      flush_inserts();
      forget_new_rows();
      release_idle_tables();
      hold_tables_with_triggers_due();
    });
  }
  (next_utility != nullptr ? next_utility : standard_ProcessUtility)(statement, text, read_only_tree, context,
                                                                     parameters, environment, destination, completion);
  if (IsTransactionState()) entry(hold_tables_with_triggers_due);
}

void end_level(int level) {
  discard_inserts(level);
  release_tables(level);
  forget_conflict();
  forget_new_rows();
  if (level == 1) forget_tickets();
}

// A subscription's worker stores rows here without starting an executor. Its locks tell where it has been.
void check_subscribed_tables() {
  if (!is_scalable_database()) return;
  for (const Oid relid : scalable_tables()) {
    if (compat::holds_relation_lock(relid, RowExclusiveLock) && storage_of(relid) == Storage::kSpread) {
      throw unsupported("a subscription").detail(fmt::format(R"(It writes "{}".)", RelationName::of(relid).name));
    }
  }
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  const bool commits = event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE;
  if (commits && IsLogicalWorker() && GetTopTransactionIdIfAny() != InvalidTransactionId)
    entry(check_subscribed_tables);
  if (commits || event == XACT_EVENT_ABORT) end_level(1);
}

void on_savepoint_event(SubXactEvent event, SubTransactionId /*id*/, SubTransactionId /*parent*/, void* /*unused*/) {
  if (event == SUBXACT_EVENT_ABORT_SUB) end_level(GetCurrentTransactionNestLevel());
  if (event == SUBXACT_EVENT_COMMIT_SUB) hand_tables_to_outer_savepoint(GetCurrentTransactionNestLevel());
}

}  // namespace

std::unique_ptr<RoutedWrites> route_inserts(Oid relid) {
  Routes routes;
  route_target(relid, call([=] { return get_rel_relkind(relid); }), CMD_INSERT, routes);
  return routes;
}

void finish_writes() {
  flush_last_inserts();
  check_proxy_held();
  hold_tables_with_triggers_due();
}

void install_writes() {
  next_start = std::exchange(ExecutorStart_hook, on_start);
  next_finish = std::exchange(ExecutorFinish_hook, on_finish);
  next_utility = std::exchange(ProcessUtility_hook, on_utility);
  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterSubXactCallback(on_savepoint_event, nullptr);
  install_routed_tables();
}

}  // namespace spindle::pg
