#include "pg/plan/aggregate_paths.hpp"

#include "pg/compat.hpp"
#include "pg/plan/scan_paths.hpp"
#include "pg/plan/scan_writer.hpp"

extern "C" {
#include "access/transam.h"
#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/planner.h"
#include "optimizer/prep.h"
#include "optimizer/tlist.h"
#include "utils/selfuncs.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

// The grouping expressions, then the columns and aggregates that the result and HAVING use.
PathTarget* partial_target(PlannerInfo* root, PathTarget* result, Node* having) {
  PathTarget* partial = create_empty_pathtarget();
  List* others = having != nullptr ? list_make1(having) : NIL;
  for (int i = 0; i < list_length(result->exprs); ++i) {
    const Index reference = get_pathtarget_sortgroupref(result, i);
    auto* value = static_cast<Expr*>(list_nth(result->exprs, i));
    if (reference != 0 && get_sortgroupref_clause_noerr(reference, compat::group_clauses(root)) != nullptr) {
      add_column_to_pathtarget(partial, value, reference);
    } else {
      others = lappend(others, value);
    }
  }
  constexpr int kParts = PVC_INCLUDE_AGGREGATES | PVC_RECURSE_WINDOWFUNCS | PVC_INCLUDE_PLACEHOLDERS;
  add_new_columns_to_pathtarget(partial, pull_var_clause(as_node(others), kParts));
  for (int i = 0; i < list_length(partial->exprs); ++i) {
    void*& value = lfirst(list_nth_cell(partial->exprs, i));
    if (!IsA(value, Aggref)) continue;
    value = copyObjectImpl(value);
    mark_partial_aggref(static_cast<Aggref*>(value), AGGSPLIT_INITIAL_SERIAL);
  }
  return set_pathtarget_cost_width(root, partial);
}

// A serialized state may hold the OID of its argument's type.
bool state_can_cross(const Aggref* aggregate) {
  const ListCell* type = nullptr;
  foreach (type, aggregate->aggargtypes) {
    if (aggregate->aggtranstype == INTERNALOID && lfirst_oid(type) >= FirstUnpinnedObjectId) return false;
  }
  return true;
}

// A column that is used but not grouped by depends on those that are. Grouping by it too changes nothing.
bool write_partial(ScanWriter& writer, const List* values) {
  for (AttrNumber target = 1; Node * value : each(values)) {
    if (const auto* aggregate = NODE_AS(Aggref, value)) {
      if (!state_can_cross(aggregate) || !writer.select(value, target++)) return false;
      continue;
    }
    const bool has_equality = call([=] { return lookup_type_cache(exprType(value), TYPECACHE_EQ_OPR)->eq_opr; }) != 0;
    if (!has_equality || !writer.group_by(value, target++)) return false;
  }
  return writer.kept_conditions() == NIL;
}

Plan* plan_partial(PlannerInfo* root, const CustomPath* path, List* target_list) {
  RelOptInfo* table = root->simple_rel_array[linitial_int(path->custom_private)];
  ScanWriter writer{root, table, table->baserestrictinfo};
  if (!write_partial(writer, path->path.pathtarget->exprs)) {
    throw Error{ERRCODE_INTERNAL_ERROR, "sites cannot aggregate as was planned"};
  }
  CustomScan* scan = writer.make_plan(true);
  scan->custom_scan_tlist = call([=] { return make_tlist_from_pathtarget(path->path.pathtarget); });
  scan->scan.plan.targetlist = target_list;
  return &scan->scan.plan;
}

const CustomPathMethods kPartialPath{
    .CustomName = "Sites",
    .PlanCustomPath = [](PlannerInfo* root, RelOptInfo* /*grouped*/, CustomPath* path, List* target_list,
                         List* /*restrictions*/,
                         List* /*children*/) { return entry([=] { return plan_partial(root, path, target_list); }); }};

bool can_split(PlannerInfo* root, const RelOptInfo* table, const GroupPathExtraData* grouping) {
  const Path* scan = table->cheapest_total_path;
  if (IsA(scan, ProjectionPath)) scan = reinterpret_cast<const ProjectionPath*>(scan)->subpath;
  return table->reloptkind == RELOPT_BASEREL && is_site_scan_path(scan) && scan->param_info == nullptr &&
         (grouping->flags & GROUPING_CAN_PARTIAL_AGG) != 0 && !root->hasPseudoConstantQuals &&
         (compat::group_clauses(root) == NIL ? root->parse->groupClause == NIL
                                             : (grouping->flags & GROUPING_CAN_USE_HASH) != 0);
}

}  // namespace

void add_aggregate_path(PlannerInfo* root, RelOptInfo* table, RelOptInfo* grouped, GroupPathExtraData* grouping) {
  if (!can_split(root, table, grouping)) return;
  PathTarget* partial = call([=] { return partial_target(root, grouped->reltarget, grouping->havingQual); });
  ScanWriter writer{root, table, table->baserestrictinfo};
  if (partial->exprs == NIL || !write_partial(writer, partial->exprs)) return;
  const auto nodes = static_cast<double>(writer.likely_node_count());

  call([&] {
    const Path* scan = table->cheapest_total_path;
    List* clauses = compat::group_clauses(root);
    List* keys = get_sortgrouplist_exprs(clauses, grouping->targetList);
    const double groups = clauses == NIL ? 1 : estimate_num_groups(root, keys, scan->rows, nullptr, nullptr);
    auto* states = makeNode(CustomPath);
    states->methods = &kPartialPath;
    states->custom_private = list_make1_int(static_cast<int>(table->relid));
    states->path.pathtype = T_CustomScan;
    states->path.parent = grouped;
    states->path.pathtarget = partial;
    states->path.rows = clamp_row_est(std::min(groups * nodes, scan->rows));
    // The sites scan at the same time, and send states instead of rows.
    const Cost scanning = std::max(scan->total_cost - transfer_cost(scan->rows, scan->pathtarget->width), 0.0);
    states->path.startup_cost = scanning / std::max(nodes, 2.0);
    states->path.total_cost = states->path.startup_cost + transfer_cost(states->path.rows, partial->width);
    AggClauseCosts combining{};
    get_agg_clause_costs(root, AGGSPLIT_FINAL_DESERIAL, &combining);
    add_path(grouped, &create_agg_path(root, grouped, &states->path, grouped->reltarget,
                                       clauses == NIL ? AGG_PLAIN : AGG_HASHED, AGGSPLIT_FINAL_DESERIAL, clauses,
                                       reinterpret_cast<List*>(grouping->havingQual), &combining, groups)
                           ->path);
  });
}

}  // namespace spindle::pg
