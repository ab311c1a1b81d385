#include "pg/reads/plan_reads.hpp"

#include "pg/base/handles.hpp"
#include "pg/reads/bounds.hpp"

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
  ScanConditions(const Plan* scan, Oid relid, ParamListInfo given) : scan_(scan), relid_(relid), given_(given) {}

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
    return rows_meeting(relid_, {column->varattno, static_cast<StrategyNumber>(strategy), type, *value, is_list});
  }

  // Null unless the expression is a column of the table.
  const Var* column_of(const Node* expression) const {
    if (!IsA(expression, Var)) return nullptr;
    const auto* var = reinterpret_cast<const Var*>(expression);
    if (var->varno != INDEX_VAR) return var->varattno > 0 ? var : nullptr;
    const List* columns = reinterpret_cast<const IndexOnlyScan*>(scan_)->indextlist;
    return column_of(as_node(list_nth_node(TargetEntry, columns, var->varattno - 1)->expr));
  }

  // Empty unless it is known before the statement runs.
  std::optional<NullableDatum> value_of(const Node* expression) const {
    if (IsA(expression, Const)) {
      const auto* constant = reinterpret_cast<const Const*>(expression);
      return NullableDatum{constant->constvalue, constant->constisnull};
    }
    const auto* parameter = reinterpret_cast<const Param*>(expression);
    if (!IsA(expression, Param) || parameter->paramkind != PARAM_EXTERN || given_ == nullptr ||
        parameter->paramid > given_->numParams) {
      return std::nullopt;
    }
    ParamExternData fetched{};
    const ParamExternData* found = call([&] {
      return given_->paramFetch != nullptr ? given_->paramFetch(given_, parameter->paramid, true, &fetched)
                                           : &given_->params[parameter->paramid - 1];
    });
    if (found->ptype != parameter->paramtype) return std::nullopt;
    return NullableDatum{found->value, found->isnull};
  }

  const Plan* scan_;
  Oid relid_;
  ParamListInfo given_;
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

// Besides its left and right ones.
const List* further_children(const Plan* plan) {
  if (IsA(plan, Append)) return reinterpret_cast<const Append*>(plan)->appendplans;
  if (IsA(plan, MergeAppend)) return reinterpret_cast<const MergeAppend*>(plan)->mergeplans;
  return IsA(plan, CustomScan) ? reinterpret_cast<const CustomScan*>(plan)->custom_plans : NIL;
}

}  // namespace

RowsByTable rows_scanned(const PlannedStmt* statement, ParamListInfo parameters) {
  RowsByTable scanned;
  std::vector<const Plan*> plans{statement->planTree};
  for (const Plan* subplan : each<Plan>(statement->subplans)) plans.push_back(subplan);
  while (!plans.empty()) {
    const Plan* plan = plans.back();
    plans.pop_back();
    if (plan == nullptr) continue;
    plans.insert(plans.end(), {plan->lefttree, plan->righttree});
    for (const Plan* child : each<Plan>(further_children(plan))) plans.push_back(child);
    if (IsA(plan, SubqueryScan)) plans.push_back(reinterpret_cast<const SubqueryScan*>(plan)->subplan);
    const auto indexed = index_conditions(plan);
    if (!indexed) continue;
    const Oid relid = rt_fetch(reinterpret_cast<const Scan*>(plan)->scanrelid, statement->rtable)->relid;
    const ScanConditions conditions{plan, relid, parameters};
    RowSet rows = conditions.rows_meeting_all(*indexed);
    rows.intersect(conditions.rows_meeting_all(plan->qual));
    scanned[relid].unite(rows);
  }
  return scanned;
}

}  // namespace spindle::pg
