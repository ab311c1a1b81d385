#include "pg/exec/subquery_copies.hpp"

#include "pg/compat.hpp"

namespace spindle::pg {
namespace {

bool shares_state(PlanState* node, void* /*context*/) {
  switch (nodeTag(node)) {
    case T_CteScanState:
    case T_LockRowsState:
    case T_AppendState:
    case T_MergeAppendState:
    case T_GatherState:
    case T_GatherMergeState:
      return true;
    default:
      return node->initPlan != NIL || node->subPlan != NIL || compat::walk_plan_state(node, shares_state);
  }
}

}  // namespace

SubqueryCopies::SubqueryCopies(Expr* expression, EState* executor) : executor_(executor) {
  if (executor->es_subplanstates != NIL) call([&] { collect(as_node(expression), this); });
}

bool SubqueryCopies::collect(Node* node, void* self) {
  const auto* parameter = NODE_AS(Param, node);
  if (parameter != nullptr && parameter->paramkind == PARAM_EXEC) {
    auto& copies = *static_cast<SubqueryCopies*>(self);
    void* pending = copies.executor_->es_param_exec_vals[parameter->paramid].execPlan;
    if (pending != nullptr) copies.subqueries_ = list_append_unique_ptr(copies.subqueries_, pending);
  }
  return node != nullptr && compat::walk_expression(node, collect, self);
}

// EXPLAIN ANALYZE and SERIALIZABLE learn what was read from the plan's own nodes.
bool SubqueryCopies::can_be_copied() const {
  for (const SubPlanState* subquery : each<SubPlanState>(subqueries_)) {
    if (executor_->es_instrument != 0 || executor_->es_epq_active != nullptr || IsolationIsSerializable() ||
        !bms_is_empty(subquery->planstate->plan->extParam) ||
        call([=] { return shares_state(subquery->planstate, nullptr); })) {
      return false;
    }
  }
  return true;
}

void SubqueryCopies::run(const std::function<void()>& evaluate) {
  if (!any()) return evaluate();
  // What the copies acquire must not be released again when the query ends.
  const Scoped<List*> slots{executor_->es_tupleTable, NIL};
  const Scoped<List*> contexts{executor_->es_exprcontexts, NIL};
  const Scoped<int> compiled{executor_->es_jit_flags, 0};
  std::vector<std::pair<SubPlanState*, PlanState*>> originals;
  const Finally restore{[&] {
    for (const auto& [subquery, original] : originals) subquery->planstate = original;
  }};
  for (SubPlanState* subquery : each<SubPlanState>(subqueries_)) {
    const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
    originals.emplace_back(subquery, subquery->planstate);
    subquery->planstate = call([&] { return ExecInitNode(subquery->planstate->plan, executor_, 0); });
  }
  evaluate();
  call([this] {
    for (const SubPlanState* subquery : each<SubPlanState>(subqueries_)) ExecEndNode(subquery->planstate);
    ExecResetTupleTable(executor_->es_tupleTable, false);
    while (executor_->es_exprcontexts != NIL) {
      FreeExprContext(static_cast<ExprContext*>(linitial(executor_->es_exprcontexts)), true);
    }
  });
}

}  // namespace spindle::pg
