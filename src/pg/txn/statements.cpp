#include "pg/txn/statements.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/relation_changes.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/txn/exports.hpp"
#include "pg/txn/stable_functions.hpp"
#include "pg/txn/targets.hpp"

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
  bool imported_without_time = false;
};
auto& transaction = *new Transaction;
bool lacks_prepared = false;
std::optional<bool> any_spread;

bool stands_aside() { return IsParallelWorker() || transaction.imported_without_time || is_looking_up_flight(); }

// The farthest that any of its tables reaches.
Storage reach_of(const PlannedStmt* statement) {
  Storage reach = Storage::kOrdinary;
  for (int i = 0; i < list_length(statement->relationOids); ++i) {
    reach = std::max(reach, storage_of(list_nth_oid(statement->relationOids, i)));
  }
  return settings.local_only ? std::min(reach, Storage::kPlain) : reach;
}

void begin_transaction_at(std::shared_ptr<Moment> moment, const Reads& reads) {
  moment->impose(call(GetTransactionSnapshot), reads);
  if (ActiveSnapshotSet()) moment->impose(GetActiveSnapshot(), reads);
  offer_time(moment->time());
  transaction.moment = std::move(moment);
}

void begin_repeatable_read(Snapshot first, const Reads& reads) {
  if (!IsolationUsesXactSnapshot() || transaction.moment || settings.participant || !is_scalable_database()) return;
  auto moment = std::make_shared<Moment>();
  settings.local_only ? moment->set_here() : moment->agree_with_all();
  moment->impose(first, reads);
  begin_transaction_at(std::move(moment), reads);
}

// For a snapshot that has no moment. Once rows have been read under it, it must stay as it is.
void catch_up(Snapshot snapshot, const Reads& reads) {
  lacks_prepared = had_prepared_flights();
  if (!lacks_prepared || Moment::is_in_use(snapshot) || (settings.participant && IsolationUsesXactSnapshot())) return;
  if (reads.rows().empty()) return;
  await_prepared_writers(reads);
  show(present_visibility(), snapshot);
}

bool shares_snapshot(const PlannedStmt* statement) {
  return statement->invalItems != NIL && !settings.local_only && is_scalable_database() &&
         calls_stable_function(statement);
}

bool has_spread_tables() {
  if (any_spread) return *any_spread;
  const auto is_spread = [](Oid relid) { return storage_of(relid) == Storage::kSpread; };
  return any_spread.emplace(std::ranges::any_of(scalable_tables(), is_spread));
}

void before_start(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  const Reads reads = Reads::of_plan(statement, query->params);
  begin_repeatable_read(query->snapshot, reads);
  if (query->crosscheck_snapshot != InvalidSnapshot && transaction.moment) {
    transaction.moment->impose(query->crosscheck_snapshot, reads);
  }
  auto moment = Moment::of(query->snapshot);
  if (!moment) {
    if (!shares_snapshot(statement)) return catch_up(query->snapshot, reads);
    moment = std::make_shared<Moment>(Moment::is_in_use(query->snapshot));
    moment->mark(query->snapshot);
  }
  if (!moment->is_set()) {
    const Storage reach = reach_of(statement);
    if (reach == Storage::kOrdinary) return;  // Left to the first of its functions' queries that reads a table.
    hold_targets_in_place(statement);
    reach == Storage::kSpread || has_spread_tables() ? moment->agree_with_all() : moment->set_here();
  }
  moment->impose(query->snapshot, reads);
}

void after_start(const QueryDesc* query) {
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

// COPY reads a plain table without the executor.
Reads reads_of(Node* statement) {
  const auto* copy = NODE_AS(CopyStmt, statement);
  if (copy == nullptr || copy->relation == nullptr || copy->is_from) return {};
  const Oid relid = call([=] { return RangeVarGetRelid(copy->relation, NoLock, true); });
  return storage_of(relid) == Storage::kOrdinary ? Reads{} : Reads::whole_table(relid);
}

void before_utility(Node* statement) {
  if (IsA(statement, TransactionStmt) || IsA(statement, VariableSetStmt) || !ActiveSnapshotSet()) return;
  if (const auto* vacuum = NODE_AS(VacuumStmt, statement); vacuum != nullptr && vacuum->is_vacuumcmd) {
    return await_horizon(GetActiveSnapshot()->xmin);
  }
  if (stands_aside()) return;
  const Reads reads = reads_of(statement);
  begin_repeatable_read(GetActiveSnapshot(), reads);
  if (reads.rows().empty()) return;
  transaction.moment ? transaction.moment->impose(GetActiveSnapshot(), reads) : catch_up(GetActiveSnapshot(), reads);
}

// Null unless the statement is SET TRANSACTION SNAPSHOT.
const char* snapshot_to_import(Node* statement) {
  const auto* setting = NODE_AS(VariableSetStmt, statement);
  const bool imports =
      setting != nullptr && setting->kind == VAR_SET_MULTI && std::string_view{setting->name} == "TRANSACTION SNAPSHOT";
  return imports ? strVal(&linitial_node(A_Const, setting->args)->val) : nullptr;
}

void import_snapshot(const char* id, const auto& let_postgres_import) {
  const auto time = exported_time(id);
  auto moment = std::make_shared<Moment>();
  if (time) moment->set_to(*time);
  call(let_postgres_import);
  transaction.imported_without_time = !time && is_scalable_database();
  if (time) begin_transaction_at(std::move(moment), {});
}

void on_utility(PlannedStmt* statement, const char* text, bool read_only_tree, ProcessUtilityContext context,
                ParamListInfo parameters, QueryEnvironment* environment, DestReceiver* destination,
                QueryCompletion* completion) {
  const auto run = [=] {
    (next_utility != nullptr ? next_utility : standard_ProcessUtility)(
        statement, text, read_only_tree, context, parameters, environment, destination, completion);
  };
  if (const char* id = snapshot_to_import(statement->utilityStmt)) return entry([=] { import_snapshot(id, run); });
  if (IsTransactionState()) entry([=] { before_utility(statement->utilityStmt); });
  run();
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE) return;
  if (transaction.moment) offer_time(std::nullopt);
  transaction = {};
  Moment::end_transaction();
}

}  // namespace

const Moment* transaction_moment() { return transaction.moment.get(); }

void set_transaction_moment(std::shared_ptr<Moment> moment) { transaction.moment = std::move(moment); }

void check_snapshot_has_time() {
  if (!transaction.imported_without_time) return;
  throw unsupported("a snapshot that was exported at READ COMMITTED").hint("Export it at REPEATABLE READ.");
}

bool may_lack_prepared() { return lacks_prepared; }

void install_statement_hooks() {
  next_start = std::exchange(ExecutorStart_hook, on_start);
  next_utility = std::exchange(ProcessUtility_hook, on_utility);
  RegisterXactCallback(on_transaction_event, nullptr);
  watch_relations([](Oid) { any_spread.reset(); });
  install_stable_function_cache();
}

}  // namespace spindle::pg
