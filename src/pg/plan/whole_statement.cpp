#include "pg/plan/whole_statement.hpp"

#include "pg/catalog/images.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/constraints/constraint_index.hpp"
#include "pg/exec/site_scan.hpp"
#include "pg/plan/costs.hpp"
#include "pg/plan/key_conditions.hpp"
#include "pg/plan/query_writer.hpp"

extern "C" {
#include "catalog/pg_trigger.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
}

namespace spindle::pg {
namespace {

// This runs for every statement, so it is quick to say no.
bool reads_only_spread_tables(const Query* query) {
  for (const RangeTblEntry* range : each<RangeTblEntry>(query->rtable)) {
    if (range->rtekind == RTE_RELATION && range->relkind != RELKIND_VIEW &&
        storage_of(range->relid) != Storage::kSpread) {
      return false;
    }
  }
  return query->rtable != NIL && query->commandType != CMD_INSERT;
}

bool has_triggers_for(Relation table, CmdType command) {
  if (table->trigdesc == nullptr) return false;
  const int16 event = command == CMD_UPDATE ? TRIGGER_TYPE_UPDATE : TRIGGER_TYPE_DELETE;
  return std::ranges::any_of(std::span{table->trigdesc->triggers, static_cast<size_t>(table->trigdesc->numtriggers)},
                             [=](const Trigger& trigger) { return (trigger.tgtype & event) != 0; });
}

bool has_mutable_checks(Relation table) {
  const TupleConstr* constraints = RelationGetDescr(table)->constr;
  if (constraints == nullptr) return false;
  return std::ranges::any_of(std::span{constraints->check, constraints->num_check}, [](const ConstrCheck& check) {
    return call([&] { return contain_mutable_functions(static_cast<Node*>(stringToNode(check.ccbin))); });
  });
}

bool may_change_key(const Query* update, Relation table) {
  const LayoutPtr image = image_of(RelationGetRelid(table));
  return std::ranges::any_of(image->key(), [&](const KeyColumn& column) {
    return TupleDescAttr(RelationGetDescr(table), column.attribute - 1)->attgenerated != '\0' ||
           get_tle_by_resno(update->targetList, column.attribute) != nullptr;
  });
}

bool stays_within_each_node(const Query* change, Oid relid) {
  const OpenRelation table{relid, NoLock};
  if (table->rd_rel->relkind != RELKIND_RELATION || has_triggers_for(table.get(), change->commandType)) return false;
  return change->commandType == CMD_DELETE ||
         (!may_change_key(change, table.get()) && !has_mutable_checks(table.get()) &&
          !needs_check_at_origin(table.get(), change->targetList));
}

bool may_be_at_one_node(const Step& step) {
  std::optional<core::NodeId> node;
  return std::ranges::all_of(step.tables, [&](const TableUse& table) {
    if (!table.alternatives.empty() || table.unique) return true;
    const LayoutPtr image = image_of(table.relid);
    node = node.value_or(image->placement().segments.front().node);
    return image->placement().wholly_at(*node);
  });
}

// What PostgreSQL's planner would make of the statement, but for the plan itself.
PlannedStmt* bare_statement(const Query* query, Oid relid) {
  return call([=] {
    auto* statement = makeNode(PlannedStmt);
    statement->commandType = query->commandType;
    statement->queryId = query->queryId;
    statement->hasReturning = query->returningList != NIL;
    statement->canSetTag = query->canSetTag;
    statement->rtable = list_copy(query->rtable);
    statement->relationOids = list_make1_oid(relid);
    statement->stmt_location = query->stmt_location;
    statement->stmt_len = query->stmt_len;
    compat::copy_privilege_checks(query, statement);
    return statement;
  });
}

// They come straight from the parser, so the planner has yet to fill in defaults and fold constants.
List* executable(List* values, PlannedStmt* statement) {
  for (int i = 0; i < list_length(values); ++i) {
    void*& value = lfirst(list_nth_cell(values, i));
    if (IsA(value, Const) || IsA(value, Param)) continue;
    call([&] {
      List* relations = NIL;
      List* others = NIL;
      value = expression_planner_with_deps(static_cast<Expr*>(value), &relations, &others);
      statement->relationOids = list_concat(statement->relationOids, relations);
      statement->invalItems = list_concat(statement->invalItems, others);
    });
  }
  return values;
}

// The scan's columns refer to a range of their own, which gives EXPLAIN their names.
void set_output(CustomScan* scan, const std::vector<TargetEntry*>& columns, PlannedStmt* statement) {
  call([&] {
    auto* output = makeNode(RangeTblEntry);
    output->rtekind = RTE_RESULT;
    output->eref = makeAlias("sites", NIL);
    statement->rtable = lappend(statement->rtable, output);
    for (TargetEntry* column : columns) {
      char* name = column->resname != nullptr ? column->resname : pstrdup("?column?");
      output->eref->colnames = lappend(output->eref->colnames, makeString(name));
      TargetEntry* scanned = flatCopyTargetEntry(column);
      scanned->expr = reinterpret_cast<Expr*>(makeVarFromTargetEntry(list_length(statement->rtable), column));
      scan->custom_scan_tlist = lappend(scan->custom_scan_tlist, scanned);
      TargetEntry* returned = flatCopyTargetEntry(column);
      returned->expr = reinterpret_cast<Expr*>(makeVarFromTargetEntry(INDEX_VAR, column));
      scan->scan.plan.targetlist = lappend(scan->scan.plan.targetlist, returned);
    }
  });
}

std::optional<Step> write_step(Query* query, QueryWriter& writer) {
  auto sql = writer.write_statement(query);
  if (!sql || writer.tables().empty()) return std::nullopt;
  Step step;
  writer.finish(step, std::move(*sql));
  for (const QueryWriter::Table& table : writer.tables()) {
    const List* conditions = table.condition != nullptr ? call([&] { return list_make1(table.condition); }) : NIL;
    step.tables.push_back(describe_use(table.relid, table.varno, conditions, writer));
  }
  step.whole_statement = true;
  step.access = query->commandType == CMD_SELECT && query->rowMarks == NIL ? Access::kRead : Access::kWrite;
  return step;
}

bool treats_rows_singly(const Query* query) {
  return !query->hasAggs && !query->hasWindowFuncs && query->groupClause == NIL && query->groupingSets == NIL &&
         query->havingQual == nullptr && query->distinctClause == NIL && query->sortClause == NIL &&
         query->limitCount == nullptr && query->limitOffset == nullptr;
}

// Even one key can be at two nodes: where an old snapshot has it, and where this transaction has inserted it since.
bool needs_no_fallback(const Query* query, const Step& step) {
  const TableUse& table = step.tables.front();
  if (query->commandType != CMD_SELECT) return stays_within_each_node(query, table.relid);
  return list_length(query->rtable) == 1 && linitial_node(RangeTblEntry, query->rtable)->rtekind == RTE_RELATION &&
         !query->hasSubLinks && treats_rows_singly(query) &&
         (table.unique || fixes_key_prefix(table, image_of(table.relid)->key().size()));
}

}  // namespace

PlannedStmt* plan_whole_statement(Query* query, const std::function<PlannedStmt*()>& plan_normally) {
  if (!reads_only_spread_tables(query)) return nullptr;
  QueryWriter writer;
  auto step = write_step(query, writer);
  if (!step) return nullptr;
  const bool alone = needs_no_fallback(query, *step);
  step->needs_one_node = !alone;
  if (!alone && (step->access != Access::kRead || !may_be_at_one_node(*step))) return nullptr;

  std::vector<TargetEntry*> columns;
  for (auto* entry : each<TargetEntry>(query->commandType == CMD_SELECT ? query->targetList : query->returningList)) {
    if (entry->resjunk) continue;
    columns.push_back(alone ? entry : copy_node(entry));
    step->columns.push_back({exprType(as_node(entry->expr)), entry->resno});
  }
  List* values = writer.values();
  PlannedStmt* statement = alone ? bare_statement(query, step->tables.front().relid) : plan_normally();
  CustomScan* scan = make_site_scan(*step, executable(values, statement), NIL);
  set_output(scan, columns, statement);
  Plan& plan = scan->scan.plan;
  if (const Plan* fallback = statement->planTree) {
    scan->custom_plans = call([=] { return list_make1(statement->planTree); });
    plan.startup_cost = fallback->startup_cost;
    plan.total_cost = fallback->total_cost;
    plan.plan_rows = fallback->plan_rows;
    plan.plan_width = fallback->plan_width;
  } else {
    plan.startup_cost = plan.total_cost = kRequestCost;
    plan.plan_rows = 1;
  }
  statement->planTree = &plan;
  return statement;
}

}  // namespace spindle::pg
