#include "pg/plan/scan_paths.hpp"

#include "pg/compat.hpp"
#include "pg/plan/scan_writer.hpp"

extern "C" {
#include "access/sysattr.h"
#include "nodes/extensible.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "optimizer/prep.h"
#include "parser/parsetree.h"
}

namespace spindle::pg {
namespace {

bool is_written(PlannerInfo* root, const RelOptInfo* table) {
  return bms_is_member(static_cast<int>(table->relid), root->all_result_relids);
}

bool is_locked(PlannerInfo* root, const RelOptInfo* table) {
  const PlanRowMark* mark = get_plan_rowmark(root->rowMarks, table->relid);
  return mark != nullptr && RowMarkRequiresRowShareLock(mark->markType);
}

// As in DELETE ... WHERE ctid IN (SELECT ctid ...). Both scans must see a row where it is now, or they would not meet.
bool picks_targets_by_ctid(const PlannerInfo* root, const Step& step, Oid relid) {
  if (std::ranges::count(step.columns, SelfItemPointerAttributeNumber, &StepColumn::target) == 0) return false;
  for (; root != nullptr; root = root->parent_root) {
    const Query* query = root->parse;
    if (query->hasModifyingCTE) return true;
    if (query->resultRelation != 0 && rt_fetch(query->resultRelation, query->rtable)->relid == relid) return true;
  }
  return false;
}

// Whether the query's LIMIT counts this scan's rows, in this order, with nothing in between.
bool limit_applies(PlannerInfo* root, const RelOptInfo* table, List* path_keys) {
  const Query* query = root->parse;
  return query->limitCount != nullptr && query->limitOption != LIMIT_OPTION_WITH_TIES && !query->hasAggs &&
         query->groupClause == NIL && query->groupingSets == NIL && !root->hasHavingQual &&
         query->distinctClause == NIL && !query->hasWindowFuncs && !query->hasTargetSRFs && root->rowMarks == NIL &&
         bms_equal(table->relids, root->all_baserels) && pathkeys_contained_in(root->sort_pathkeys, path_keys);
}

void select_columns(ScanWriter& writer, RelOptInfo* table, List* target_list, bool for_update, bool for_cursor) {
  Bitmapset* used = nullptr;
  call([&] {
    for (List* expressions : {table->reltarget->exprs, target_list, writer.kept_conditions()}) {
      pull_varattnos(as_node(expressions), table->relid, &used);
    }
  });
  const auto uses = [=](int attribute) { return bms_is_member(attribute - FirstLowInvalidHeapAttributeNumber, used); };
  writer.step().has_whole_rows = for_update || uses(InvalidAttrNumber);
  const OpenRelation relation{writer.relid(), NoLock};
  for (AttrNumber attribute = 1; attribute <= RelationGetNumberOfAttributes(relation.get()); ++attribute) {
    const auto* column = TupleDescAttr(RelationGetDescr(relation.get()), attribute - 1);
    const bool is_stored = !column->attisdropped && column->attgenerated != 'v';
    if (is_stored && (writer.step().has_whole_rows || uses(attribute))) writer.select_attribute(attribute);
  }
  // WHERE CURRENT OF asks a cursor's scan for its ctid.
  if (for_cursor || uses(SelfItemPointerAttributeNumber)) writer.select_attribute(SelfItemPointerAttributeNumber);
  for (AttrNumber version = MinTransactionIdAttributeNumber; version > TableOidAttributeNumber; --version) {
    if (uses(version)) writer.select_attribute(version);
  }
}

Plan* plan_scan(PlannerInfo* root, RelOptInfo* table, const CustomPath* path, List* target_list, List* restrictions) {
  ScanWriter writer{root, table, restrictions};
  const bool written = is_written(root, table);
  const bool for_cursor = (path->flags & CUSTOMPATH_SUPPORT_BACKWARD_SCAN) != 0;
  select_columns(writer, table, target_list, written && root->parse->commandType != CMD_DELETE, for_cursor);
  if (!writer.order_by(path->path.pathkeys)) throw Error{ERRCODE_INTERNAL_ERROR, "sites cannot sort as was planned"};
  const bool limited = writer.kept_conditions() == NIL && limit_applies(root, table, path->path.pathkeys) &&
                       writer.limit_to(root->parse->limitCount, root->parse->limitOffset);
  Step& step = writer.step();
  const bool must_stay = written || is_locked(root, table) || picks_targets_by_ctid(root, step, writer.relid());
  step.access = must_stay ? Access::kReadToWrite : Access::kRead;
  step.wants_few_rows = !limited && (root->tuple_fraction > 0 || path->path.param_info != nullptr);
  CustomScan* scan = writer.make_plan(false);
  scan->flags = path->flags;
  scan->scan.scanrelid = table->relid;
  scan->scan.plan.targetlist = target_list;
  scan->scan.plan.qual = writer.kept_conditions();
  return &scan->scan.plan;
}

const CustomPathMethods kScanPath{
    .CustomName = "Sites",
    .PlanCustomPath = [](PlannerInfo* root, RelOptInfo* table, CustomPath* path, List* target_list, List* restrictions,
                         List* /*children*/) {
      return entry([=] { return plan_scan(root, table, path, target_list, restrictions); });
    }};

// Adds the path on which every site does what `local` would do for the whole table.
void add_site_path(PlannerInfo* root, RelOptInfo* table, const Path& local) {
  List* join_conditions = local.param_info != nullptr ? local.param_info->ppi_clauses : NIL;
  const bool is_optional = !bms_equal(PATH_REQ_OUTER(&local), table->lateral_relids);
  if (is_optional && ScanWriter{root, table, join_conditions}.sent_conditions() == NIL) return;

  ScanWriter writer{root, table, call([=] { return list_concat_copy(table->baserestrictinfo, join_conditions); })};
  const bool ordered = writer.order_by(local.pathkeys);
  const Cost requests = kRequestCost * static_cast<double>(writer.likely_node_count());
  call([&] {
    auto* path = makeNode(CustomPath);
    path->methods = &kScanPath;
    path->flags = CUSTOMPATH_SUPPORT_PROJECTION;
    path->path.pathtype = T_CustomScan;
    path->path.parent = table;
    path->path.pathtarget = table->reltarget;
    path->path.param_info = local.param_info;
    path->path.pathkeys = ordered ? local.pathkeys : NIL;
    path->path.rows = local.rows;
    path->path.startup_cost = local.startup_cost + requests;
    path->path.total_cost = local.total_cost + requests + transfer_cost(local.rows, table->reltarget->width);
    add_path(table, &path->path);
  });
}

// Sorting at the sites is parallel, and lets a LIMIT stop them early.
void add_sorted_path(PlannerInfo* root, RelOptInfo* table, const Path& unsorted) {
  Path sorted = unsorted;
  sorted.pathkeys = root->query_pathkeys;
  const double limit = limit_applies(root, table, sorted.pathkeys) ? root->limit_tuples : -1;
  constexpr double kParallelShare = 0.7;
  const Cost sorting = call([&] { return compat::sort_cost(root, unsorted.rows, table->reltarget->width, limit); });
  sorted.startup_cost = sorted.total_cost = unsorted.total_cost + kParallelShare * sorting;
  add_site_path(root, table, sorted);
}

}  // namespace

void replace_scan_paths(PlannerInfo* root, RelOptInfo* table, RangeTblEntry* range, bool for_cursor) {
  // PostgreSQL's own scan fetches that one row through the table's access method.
  for (const RestrictInfo* restriction : each<RestrictInfo>(table->baserestrictinfo)) {
    if (IsA(restriction->clause, CurrentOfExpr)) return;
  }
  const List* local_paths = std::exchange(table->pathlist, NIL);
  table->partial_pathlist = NIL;
  for (const Path* local : each<Path>(local_paths)) {
    add_site_path(root, table, *local);
    if (root->query_pathkeys != NIL && local->param_info == nullptr) add_sorted_path(root, table, *local);
  }
  for (CustomPath* path : each<CustomPath>(for_cursor ? table->pathlist : NIL)) {
    path->flags |= CUSTOMPATH_SUPPORT_BACKWARD_SCAN;
  }
  if (range->tablesample == nullptr) return;
  // The nodes would draw another sample for each pass of a join.
  for (Path* path : each<Path>(std::exchange(table->pathlist, NIL))) {
    call([=] { table->pathlist = lappend(table->pathlist, create_material_path(table, path)); });
  }
}

bool is_site_scan_path(const Path* path) {
  return IsA(path, CustomPath) && reinterpret_cast<const CustomPath*>(path)->methods == &kScanPath;
}

}  // namespace spindle::pg
