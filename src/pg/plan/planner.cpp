#include "pg/plan/planner.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/plan/aggregate_paths.hpp"
#include "pg/plan/scan_paths.hpp"
#include "pg/plan/sql_names.hpp"
#include "pg/plan/whole_statement.hpp"

extern "C" {
#include "optimizer/paths.h"
#include "optimizer/plancat.h"
#include "optimizer/planner.h"
}

namespace spindle::pg {
namespace {

planner_hook_type next_planner = nullptr;
get_relation_info_hook_type next_relation_info = nullptr;
set_rel_pathlist_hook_type next_scan_paths = nullptr;
create_upper_paths_hook_type next_upper_paths = nullptr;
// Whether the query in hand is a cursor's, and simple enough to be updated through.
bool for_cursor = false;

bool is_spread(Oid relid) { return !settings.local_only && storage_of(relid) == Storage::kSpread; }

bool reads_spread_table(const PlannedStmt* statement) {
  const ListCell* relid = nullptr;
  foreach (relid, statement->relationOids) {
    if (is_spread(lfirst_oid(relid))) return true;
  }
  return false;
}

PlannedStmt* plan(Query* query, const char* text, int options, ParamListInfo parameters) {
  const auto plan_with = [&](Query* planned, int chosen_options) {
    const auto planner = next_planner != nullptr ? next_planner : standard_planner;
    PlannedStmt* made = call([&] { return planner(planned, text, chosen_options, parameters); });
    // Parallel mode may have been chosen before the spread table was met. A Gather then runs without workers.
    if (made->parallelModeNeeded && reads_spread_table(made)) made->parallelModeNeeded = false;
    return made;
  };
  if (settings.local_only || !is_scalable_database()) return plan_with(query, options);

  const bool is_cursor = (options & (CURSOR_OPT_FAST_PLAN | CURSOR_OPT_SCROLL)) != 0;
  const Scoped updatable{for_cursor, is_cursor && !query->hasAggs && query->groupClause == NIL};
  if (!is_cursor) {
    PlannedStmt* whole = plan_whole_statement(query, [&] { return plan_with(query, options); });
    return whole != nullptr ? whole : plan_with(query, options);
  }
  // A cursor that says neither SCROLL nor NO SCROLL can go backwards if its plan can, as a table's scan does.
  if ((options & (CURSOR_OPT_SCROLL | CURSOR_OPT_NO_SCROLL)) != 0 || query->rowMarks != NIL) {
    return plan_with(query, options);
  }
  PlannedStmt* forwards = plan_with(copy_node(query), options);
  return reads_spread_table(forwards) ? plan_with(query, options | CURSOR_OPT_SCROLL) : forwards;
}

void on_relation_info(PlannerInfo* root, Oid relid, bool is_parent, RelOptInfo* table) {
  if (next_relation_info != nullptr) next_relation_info(root, relid, is_parent, table);
  if (settings.local_only || is_parent) return;
  entry([=] {
    check_usable(relid);
    if (!is_spread(relid)) return;
    root->glob->parallelModeOK = false;  // A parallel worker has no part in the transaction at other nodes.
    estimate_whole_table(root, relid, table);
  });
}

void on_scan_paths(PlannerInfo* root, RelOptInfo* table, Index varno, RangeTblEntry* range) {
  if (next_scan_paths != nullptr) next_scan_paths(root, table, varno, range);
  if (range->rtekind != RTE_RELATION || range->inh || IS_DUMMY_REL(table)) return;
  entry([=] {
    if (is_spread(range->relid)) replace_scan_paths(root, table, range, for_cursor);
  });
}

void on_upper_paths(PlannerInfo* root, UpperRelationKind stage, RelOptInfo* input, RelOptInfo* output, void* extra) {
  if (next_upper_paths != nullptr) next_upper_paths(root, stage, input, output, extra);
  if (stage != UPPERREL_GROUP_AGG) return;
  entry([=] { add_aggregate_path(root, input, output, static_cast<GroupPathExtraData*>(extra)); });
}

}  // namespace

void install_planner() {
  next_planner = std::exchange(planner_hook, [](Query* query, const char* text, int options, ParamListInfo values) {
    return entry([=] { return plan(query, text, options, values); });
  });
  next_relation_info = std::exchange(get_relation_info_hook, on_relation_info);
  next_scan_paths = std::exchange(set_rel_pathlist_hook, on_scan_paths);
  next_upper_paths = std::exchange(create_upper_paths_hook, on_upper_paths);
  install_type_name_watch();
}

}  // namespace spindle::pg
