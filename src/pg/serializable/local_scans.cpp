#include "pg/serializable/local_scans.hpp"

#include "pg/base/handles.hpp"
#include "pg/compat.hpp"
#include "pg/serializable/bounds.hpp"
#include "pg/serializable/tracking.hpp"

extern "C" {
#include "parser/parsetree.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

using core::RowSet;

const Node* unlabelled(const Node* node) {
  while (IsA(node, RelabelType)) node = as_node(reinterpret_cast<const RelabelType*>(node)->arg);
  return node;
}

class ScanConditions {
 public:
  explicit ScanConditions(const ScanState& scan) : scan_(scan) {}

  RowSet rows_meeting_all(const List* clauses) const {
    RowSet rows = RowSet::all();
    for (Node* clause : each(clauses)) rows.intersect(rows_meeting_clause(clause));
    return rows;
  }

 private:
  RowSet rows_meeting_clause(Node* clause) const {
    if (is_andclause(clause)) return rows_meeting_all(reinterpret_cast<BoolExpr*>(clause)->args);
    if (is_orclause(clause)) {
      RowSet rows = RowSet::none();
      for (Node* arm : each(reinterpret_cast<BoolExpr*>(clause)->args)) rows.unite(rows_meeting_clause(arm));
      return rows;
    }
    if (const auto* test = NODE_AS(OpExpr, clause); test != nullptr && list_length(test->args) == 2) {
      const bool reversed = column_of(operand(test->args, 0)) == nullptr;
      const Oid operation = reversed ? call([=] { return get_commutator(test->opno); }) : test->opno;
      return compare(operand(test->args, reversed ? 1 : 0), operation, test->inputcollid,
                     operand(test->args, reversed ? 0 : 1), false);
    }
    if (const auto* list = NODE_AS(ScalarArrayOpExpr, clause); list != nullptr && list->useOr) {
      return compare(operand(list->args, 0), list->opno, list->inputcollid, operand(list->args, 1), true);
    }
    return RowSet::all();
  }

  static const Node* operand(const List* operands, int position) {
    return unlabelled(static_cast<const Node*>(list_nth(operands, position)));
  }

  RowSet compare(const Node* left, Oid operation, Oid collation, const Node* right, bool is_list) const {
    const Var* column = column_of(left);
    if (column == nullptr || operation == InvalidOid || collation != column->varcollid) return RowSet::all();
    if (const auto* array = reinterpret_cast<const ArrayExpr*>(right); is_list && IsA(right, ArrayExpr)) {
      if (array->multidims) return RowSet::all();
      RowSet rows = RowSet::none();
      for (const Node* element : each(array->elements)) {
        rows.unite(compare(left, operation, collation, unlabelled(element), false));
      }
      return rows;
    }
    const auto value = value_of(right);
    int strategy = 0;
    Oid type = InvalidOid;
    const bool orders = value && call([&] {
                          const TypeCacheEntry* order = lookup_type_cache(column->vartype, TYPECACHE_BTREE_OPFAMILY);
                          if (!op_in_opfamily(operation, order->btree_opf)) return false;
                          Oid own = InvalidOid;
                          get_op_opfamily_properties(operation, order->btree_opf, false, &strategy, &own, &type);
                          return own == order->btree_opintype;
                        });
    if (!orders) return RowSet::all();
    return rows_meeting(RelationGetRelid(scan_.ss_currentRelation),
                        {column->varattno, static_cast<StrategyNumber>(strategy), type, *value, is_list});
  }

  // Null unless the expression is a column of the table.
  const Var* column_of(const Node* expression) const {
    if (!IsA(expression, Var)) return nullptr;
    const auto* var = reinterpret_cast<const Var*>(expression);
    if (var->varno != INDEX_VAR) return var->varattno > 0 ? var : nullptr;
    const List* columns = reinterpret_cast<const IndexOnlyScan*>(scan_.ps.plan)->indextlist;
    return column_of(as_node(list_nth_node(TargetEntry, columns, var->varattno - 1)->expr));
  }

  // Empty unless it is known before the statement runs.
  std::optional<NullableDatum> value_of(const Node* expression) const {
    if (IsA(expression, Const)) {
      const auto* constant = reinterpret_cast<const Const*>(expression);
      return NullableDatum{constant->constvalue, constant->constisnull};
    }
    const auto* parameter = reinterpret_cast<const Param*>(expression);
    ParamListInfo given = scan_.ps.state->es_param_list_info;
    if (!IsA(expression, Param) || parameter->paramkind != PARAM_EXTERN || given == nullptr ||
        parameter->paramid > given->numParams) {
      return std::nullopt;
    }
    ParamExternData fetched{};
    const ParamExternData* found = call([&] {
      return given->paramFetch != nullptr ? given->paramFetch(given, parameter->paramid, true, &fetched)
                                          : &given->params[parameter->paramid - 1];
    });
    if (found->ptype != parameter->paramtype) return std::nullopt;
    return NullableDatum{found->value, found->isnull};
  }

  const ScanState& scan_;
};

// Those that a scan of a table tests besides its filter. Empty for any other node.
std::optional<const List*> index_conditions(const Plan* plan) {
  switch (nodeTag(plan)) {
    case T_IndexScan:
      return reinterpret_cast<const IndexScan*>(plan)->indexqualorig;
    case T_IndexOnlyScan:
      return reinterpret_cast<const IndexOnlyScan*>(plan)->recheckqual;
    case T_BitmapHeapScan:
      return reinterpret_cast<const BitmapHeapScan*>(plan)->bitmapqualorig;
    case T_SeqScan:
    case T_SampleScan:
    case T_TidScan:
    case T_TidRangeScan:
      return NIL;
    default:
      return std::nullopt;
  }
}

bool note_scans(PlanState* node, void* /*context*/) {
  if (node == nullptr) return false;
  entry([=] {
    const auto indexed = index_conditions(node->plan);
    if (!indexed) return;
    const auto& scan = *reinterpret_cast<const ScanState*>(node);
    const ScanConditions conditions{scan};
    RowSet rows = conditions.rows_meeting_all(*indexed);
    rows.intersect(conditions.rows_meeting_all(node->plan->qual));
    note_read_here(RelationGetRelid(scan.ss_currentRelation), rows);
  });
  return compat::walk_plan_state(node, note_scans);
}

// Empty unless the plan says.
std::optional<uint64_t> rows_offered(const Plan* source) {
  if (IsA(source, ValuesScan)) return list_length(reinterpret_cast<const ValuesScan*>(source)->values_lists);
  if (IsA(source, Result) && source->lefttree == nullptr) return 1;
  return std::nullopt;
}

void note_if_skipping(const Plan* plan, const PlannedStmt* statement) {
  if (plan == nullptr || !IsA(plan, ModifyTable)) return;
  const auto* insert = reinterpret_cast<const ModifyTable*>(plan);
  if (insert->onConflictAction != ONCONFLICT_NOTHING) return;
  note_full_read(rt_fetch(linitial_int(insert->resultRelations), statement->rtable)->relid);
}

}  // namespace

void note_local_scans(const QueryDesc* query) {
  const Scoped in{CurrentMemoryContext, query->estate->es_query_cxt};
  call([=] {
    note_scans(query->planstate, nullptr);
    // Some are tied to their place in the tree only when they are first needed.
    for (PlanState* subplan : each<PlanState>(query->estate->es_subplanstates)) note_scans(subplan, nullptr);
  });
}

void note_skipped_inserts(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  const Plan* top = statement->planTree;
  if (IsA(top, ModifyTable) && rows_offered(top->lefttree) != query->estate->es_processed) {
    note_if_skipping(top, statement);
  }
  for (const Plan* subplan : each<Plan>(statement->subplans)) note_if_skipping(subplan, statement);
}

}  // namespace spindle::pg
