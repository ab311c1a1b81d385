#include "pg/txn/statements.hpp"

#include "core/commit/global_id.hpp"
#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/txn/stable_functions.hpp"

extern "C" {
#include "access/parallel.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

ExecutorStart_hook_type next_start = nullptr;
ProcessUtility_hook_type next_utility = nullptr;

struct Transaction {
  std::shared_ptr<Moment> moment;
  bool imported = false;
  bool locks_rows = false;
};
auto& transaction = *new Transaction;

bool stands_aside() { return settings.participant || IsParallelWorker() || transaction.imported || is_taking_view(); }

// The farthest that any of the tables reaches.
Storage reach_of(std::span<const Oid> tables) {
  Storage reach = Storage::kOrdinary;
  for (const Oid relid : tables) reach = std::max(reach, storage_of(relid));
  return settings.local_only ? std::min(reach, Storage::kPlain) : reach;
}

void begin_repeatable_read(Snapshot first, std::span<const Oid> tables) {
  if (!IsolationUsesXactSnapshot() || transaction.moment || !is_scalable_database()) return;
  auto moment = std::make_shared<Moment>();
  if (settings.local_only) {
    moment->set_here();
  } else {
    moment->agree_with_all();
  }
  moment->impose(call(GetTransactionSnapshot), tables);
  moment->impose(first, tables);
  if (ActiveSnapshotSet()) moment->impose(GetActiveSnapshot(), tables);
  transaction.moment = std::move(moment);
}

bool needs_moment(const PlannedStmt* statement) {
  if (statement->invalItems != NIL && !settings.local_only && is_scalable_database() &&
      calls_stable_function(statement)) {
    return true;
  }
  // A scan of a spread table sees to that itself.
  return needs_settled_reads() && has_prepared_flights() && reach_of(tables_of(statement)) == Storage::kPlain;
}

void before_start(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  if (IsolationUsesXactSnapshot() && !transaction.moment) begin_repeatable_read(query->snapshot, tables_of(statement));
  auto moment = Moment::of(query->snapshot);
  if (!moment && needs_moment(statement)) {
    moment = std::make_shared<Moment>(Moment::is_in_use(query->snapshot));
    moment->mark(query->snapshot);
  }
  if (query->crosscheck_snapshot != InvalidSnapshot && transaction.moment) {
    transaction.moment->impose(query->crosscheck_snapshot, tables_of(statement));
  }
  if (!moment) return;
  const std::vector<Oid> tables = tables_of(statement);
  if (!moment->is_set()) {
    const Storage reach = reach_of(tables);
    if (reach == Storage::kOrdinary) return;  // Left to the first of its functions' queries that reads a table.
    reach == Storage::kPlain ? moment->set_here() : moment->agree_with_all();
  }
  moment->impose(query->snapshot, tables);
}

void after_start(const QueryDesc* query) {
  if (query->plannedstmt->rowMarks != NIL && query->operation == CMD_SELECT) note_row_locks();
  auto moment = Moment::of(query->snapshot);
  if (!moment) {
    Moment::note_use(query->snapshot);
  } else if (moment != transaction.moment) {
    make_in<std::shared_ptr<Moment>>(query->estate->es_query_cxt, std::move(moment));
  }
}

void on_start(QueryDesc* query, int flags) {
  const bool concerned =
      query->snapshot != InvalidSnapshot && query->snapshot->snapshot_type == SNAPSHOT_MVCC && !stands_aside();
  if (concerned) entry([=] { before_start(query); });
  (next_start != nullptr ? next_start : standard_ExecutorStart)(query, flags);
  if (concerned) entry([=] { after_start(query); });
}

void before_commit_prepared(const TransactionStmt& statement) {
  if (statement.kind != TRANS_STMT_COMMIT_PREPARED || IsTransactionBlock() || !is_scalable_database()) return;
  if (core::GlobalId::parse(statement.gid) && !call(superuser)) return;  // It is about to be refused.
  if (const TransactionId xid = prepared_xid(statement.gid); xid != InvalidTransactionId) stamp_commit_of(xid);
}

void before_utility(Node* statement) {
  if (const auto* ending = NODE_AS(TransactionStmt, statement)) return before_commit_prepared(*ending);
  if (const auto* setting = NODE_AS(VariableSetStmt, statement)) {
    if (setting->kind == VAR_SET_MULTI && std::string_view{setting->name} == "TRANSACTION SNAPSHOT" &&
        !FirstSnapshotSet) {
      transaction.imported = true;
    }
    return;
  }
  if (!ActiveSnapshotSet()) return;
  if (const auto* vacuum = NODE_AS(VacuumStmt, statement); vacuum != nullptr && vacuum->is_vacuumcmd) {
    return await_horizon(GetActiveSnapshot()->xmin);
  }
  if (!IsolationUsesXactSnapshot() || stands_aside()) return;
  // COPY reads a plain table without the executor.
  std::vector<Oid> tables;
  if (const auto* copy = NODE_AS(CopyStmt, statement); copy != nullptr && copy->relation != nullptr) {
    tables.push_back(call([=] { return RangeVarGetRelid(copy->relation, NoLock, true); }));
  }
  begin_repeatable_read(GetActiveSnapshot(), tables);
  if (transaction.moment && !tables.empty()) transaction.moment->impose(GetActiveSnapshot(), tables);
}

void on_utility(PlannedStmt* statement, const char* text, bool read_only_tree, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                QueryCompletion* completion) {
  if (IsTransactionState()) entry([=] { before_utility(statement->utilityStmt); });
  (next_utility != nullptr ? next_utility : standard_ProcessUtility)(statement, text, read_only_tree, context,
                                                                     parameters, environment, destination, completion);
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE) return;
  transaction = {};
  Moment::end_transaction();
}

}  // namespace

const Moment* transaction_moment() { return transaction.moment.get(); }

bool has_imported_snapshot() { return transaction.imported; }

// Foreign keys run their queries, and only they, with that flag.
bool needs_settled_reads() { return transaction.locks_rows || InNoForceRLSOperation() || is_recovering(); }

void note_row_locks() { transaction.locks_rows = transaction.locks_rows || !InNoForceRLSOperation(); }

std::vector<Oid> tables_of(const PlannedStmt* statement) {
  std::vector<Oid> tables(list_length(statement->relationOids));
  for (int i = 0; Oid & relid : tables) relid = list_nth_oid(statement->relationOids, i++);
  return tables;
}

void install_statement_hooks() {
  next_start = std::exchange(ExecutorStart_hook, on_start);
  next_utility = std::exchange(ProcessUtility_hook, on_utility);
  RegisterXactCallback(on_transaction_event, nullptr);
  install_stable_function_cache();
}

}  // namespace spindle::pg
