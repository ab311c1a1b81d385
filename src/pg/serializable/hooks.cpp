#include "pg/serializable/hooks.hpp"

#include <array>

#include "pg/base/handles.hpp"
#include "pg/reads/plan_reads.hpp"
#include "pg/serializable/skipped_inserts.hpp"
#include "pg/serializable/tracking.hpp"

extern "C" {
#include "storage/predicate.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

ExecutorStart_hook_type next_start = nullptr;
ExecutorFinish_hook_type next_finish = nullptr;
ProcessUtility_hook_type next_utility = nullptr;

// It would fail transactions whose rows merely share a page. Does nothing the second time.
void leave_postgres_own_method() {
  call([] { ReleasePredicateLocks(false, false); });
}

void start(QueryDesc* query, int flags) { (next_start != nullptr ? next_start : standard_ExecutorStart)(query, flags); }

void start_tracked(QueryDesc* query, int flags) {
  leave_postgres_own_method();
  call([=] { start(query, flags); });
  // Steps tell of their reads themselves.
  for (const auto& [relid, rows] : rows_scanned(query->plannedstmt, query->params)) note_read_here(relid, rows);
  for (const RangeTblEntry* range : each<RangeTblEntry>(query->plannedstmt->rtable)) {
    if (range->rtekind == RTE_RELATION && range->rellockmode >= RowExclusiveLock) note_write(range->relid);
  }
}

bool tracks() { return IsolationIsSerializable() && entry(is_tracking); }

void on_start(QueryDesc* query, int flags) {
  if (!tracks() || (flags & EXEC_FLAG_EXPLAIN_ONLY) != 0) return start(query, flags);
  entry([=] { start_tracked(query, flags); });
}

void on_finish(QueryDesc* query) {
  (next_finish != nullptr ? next_finish : standard_ExecutorFinish)(query);
  if (tracks()) entry([=] { note_skipped_inserts(query); });
}

// COPY reads and writes a table without the executor.
void note_copy(const CopyStmt& copy) {
  if (copy.relation == nullptr) return;
  const Oid relid = call([&] { return RangeVarGetRelid(copy.relation, NoLock, true); });
  if (relid == InvalidOid) return;
  copy.is_from ? note_write(relid) : note_read_here(relid, core::RowSet::all());
}

bool may_destroy_rows(const Node* statement) {
  constexpr std::array kKinds{T_TruncateStmt, T_DropStmt,           T_DropOwnedStmt,        T_AlterTableStmt,
                              T_ClusterStmt,  T_RefreshMatViewStmt, T_AlterTableMoveAllStmt};
  return std::ranges::count(kKinds, nodeTag(statement)) > 0;
}

void before_utility(Node* statement) {
  if (FirstSnapshotSet) leave_postgres_own_method();
  if (const auto* copy = NODE_AS(CopyStmt, statement)) return note_copy(*copy);
  if (may_destroy_rows(statement)) validate_reads_early();
  if (IsA(statement, TruncateStmt) || call([=] { return GetCommandLogLevel(statement); }) == LOGSTMT_DDL) {
    note_schema_change();
  }
}

void on_utility(PlannedStmt* statement, const char* text, bool read_only_tree, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                QueryCompletion* completion) {
  if (tracks()) entry([=] { before_utility(statement->utilityStmt); });
  (next_utility != nullptr ? next_utility : standard_ProcessUtility)(statement, text, read_only_tree, context,
                                                                     parameters, environment, destination, completion);
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE) return forget_tracked();
  if (IsolationIsSerializable() && (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE)) {
    entry(validate_tracked);
  }
}

}  // namespace

void install_serializable() {
  next_start = std::exchange(ExecutorStart_hook, on_start);
  next_finish = std::exchange(ExecutorFinish_hook, on_finish);
  next_utility = std::exchange(ProcessUtility_hook, on_utility);
  RegisterXactCallback(on_transaction_event, nullptr);
}

}  // namespace spindle::pg
