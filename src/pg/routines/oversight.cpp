#include "pg/routines/oversight.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/ddl/reach.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/routines/statement.hpp"

extern "C" {
#include "commands/trigger.h"
#include "optimizer/planner.h"
#include "tcop/utility.h"
#include "utils/plancache.h"
#include "utils/portal.h"
}

namespace spindle::pg {
namespace {

planner_hook_type next_planner = nullptr;
ExecutorFinish_hook_type next_finish = nullptr;
ProcessUtility_hook_type next_utility = nullptr;

// A plan that a participant has cached for its own rows, in a function that a constraint calls for instance, would
// be wrong for a visitor.
bool has_partial_plans = false;
bool may_have_deferred = false;

bool any_table(const PlannedStmt* statement, bool (*test)(Oid)) {
  for (int i = 0; i < list_length(statement->relationOids); ++i) {
    if (test(list_nth_oid(statement->relationOids, i))) return true;
  }
  return false;
}

void note_plan(const PlannedStmt* statement) {
  if (any_table(statement, [](Oid relid) { return storage_of(relid) == Storage::kSpread; })) has_partial_plans = true;
}

PlannedStmt* on_plan(Query* query, const char* text, int options, ParamListInfo parameters) {
  PlannedStmt* statement = next_planner(query, text, options, parameters);
  if (settings.participant) entry([=] { note_plan(statement); });
  return statement;
}

bool awaits_deferrable_trigger(Relation table) {
  if (table->trigdesc == nullptr) return false;
  const std::span triggers{table->trigdesc->triggers, static_cast<size_t>(table->trigdesc->numtriggers)};
  return std::ranges::any_of(triggers, &Trigger::tgdeferrable) && AfterTriggerPendingOnRel(RelationGetRelid(table));
}

// Only the origin knows what SET CONSTRAINTS has said, and a trigger at commit could not go back there.
void note_deferrable_triggers(const EState* executor) {
  for (const List* targets : {executor->es_opened_result_relations, executor->es_tuple_routing_result_relations,
                              executor->es_trig_target_relations}) {
    for (const ResultRelInfo* target : each<ResultRelInfo>(targets)) {
      if (!awaits_deferrable_trigger(target->ri_RelationDesc)) continue;
      if (is_on_trial()) throw beyond_confinement("check a deferrable constraint");
      may_have_deferred = true;
    }
  }
}

void check_query(const QueryDesc* query) {
  if (is_on_trial() && any_table(query->plannedstmt, is_own_relation)) {
    throw beyond_confinement("use a table that belongs to one site");
  }
  note_deferrable_triggers(query->estate);
}

// Before, while immediate triggers still wait; and after, since finishing also runs the rest of a writable CTE.
void on_finish(QueryDesc* query) {
  if (!is_visitor()) return next_finish(query);
  entry([=] { check_query(query); });
  next_finish(query);
  entry([=] { note_deferrable_triggers(query->estate); });
}

void check_utility(Node* statement) {
  if (IsA(statement, CallStmt) || IsA(statement, DoStmt) || IsA(statement, NotifyStmt)) return;
  if (is_on_trial() || IsA(statement, ListenStmt) || IsA(statement, UnlistenStmt)) {
    throw beyond_confinement(fmt::format("run {}", call([=] { return CreateCommandName(statement); })));
  }
  may_have_deferred = may_have_deferred || IsA(statement, CopyStmt);
}

template <class... Arguments>
void on_utility(PlannedStmt* planned, const char* text, bool read_only_tree, ProcessUtilityContext context,
                Arguments... arguments) {
  if (IsA(planned->utilityStmt, CallStmt)) note_call_statement(context == PROCESS_UTILITY_TOPLEVEL);
  if (is_visitor()) entry([=] { check_utility(planned->utilityStmt); });
  next_utility(planned, text, read_only_tree, context, arguments...);
}

}  // namespace

void begin_oversight() {
  if (std::exchange(has_partial_plans, false)) call(ResetPlanCache);
  may_have_deferred = false;
}

bool end_oversight() {
  if (is_on_trial() && !ThereAreNoReadyPortals()) throw beyond_confinement("leave a cursor open");
  call(PortalHashTableDeleteAll);
  return may_have_deferred;
}

void install_oversight() {
  next_planner = planner_hook != nullptr ? planner_hook : standard_planner;
  planner_hook = on_plan;
  next_finish = ExecutorFinish_hook != nullptr ? ExecutorFinish_hook : standard_ExecutorFinish;
  ExecutorFinish_hook = on_finish;
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = on_utility;
}

}  // namespace spindle::pg
