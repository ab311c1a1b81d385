#include "pg/exec/step_values.hpp"

#include "core/base/wire.hpp"
#include "pg/base/subtransaction.hpp"
#include "pg/compat.hpp"
#include "pg/exec/subquery_copies.hpp"

extern "C" {
#include "utils/datum.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

// Apart from its subqueries.
bool may_fail(Node* node, void* /*context*/) {
  if (node == nullptr) return false;
  if (const auto* function = NODE_AS(FuncExpr, node)) {
    if (function->funcid != F_NOW && !get_func_leakproof(function->funcid)) return true;
  } else if (IsA(node, Const) || IsA(node, Param) || IsA(node, Var) || IsA(node, SQLValueFunction)) {
    return false;
  } else if (!IsA(node, RelabelType) && !IsA(node, ArrayExpr) && !IsA(node, List)) {
    return true;
  }
  return compat::walk_expression(node, may_fail, nullptr);
}

// The others say nothing about the value, and concern the whole statement.
bool can_wait(const Error& error) {
  const int kind = ERRCODE_TO_CATEGORY(error.sqlstate());
  return kind != ERRCODE_OPERATOR_INTERVENTION && kind != ERRCODE_TRANSACTION_ROLLBACK &&
         kind != ERRCODE_CONNECTION_EXCEPTION && error.sqlstate() != ERRCODE_LOCK_NOT_AVAILABLE;
}

NullableDatum evaluate(ExprState* value, const PlanState* scan) {
  return call([=] {
    NullableDatum result{};
    result.value = ExecEvalExprSwitchContext(value, scan->ps_ExprContext, &result.isnull);
    // The step outlasts the row for which the value was computed.
    const Oid type = exprType(as_node(value->expr));
    if (!result.isnull && !get_typbyval(type)) result.value = datumCopy(result.value, false, get_typlen(type));
    return result;
  });
}

std::optional<Error> try_to_evaluate(ExprState* value, const PlanState* scan, NullableDatum& result) {
  SubqueryCopies subqueries{value->expr, scan->state};
  const bool fallible = subqueries.any() || call([=] { return may_fail(as_node(value->expr), nullptr); });
  if (!fallible || !subqueries.can_be_copied()) {
    result = evaluate(value, scan);
    return std::nullopt;
  }
  try {
    in_subtransaction([&] { subqueries.run([&] { result = evaluate(value, scan); }); });
    return std::nullopt;
  } catch (const Error& error) {
    if (!can_wait(error)) throw;
    return error;
  }
}

Step with_failures(Step step, const std::vector<FailedValue>& failures) {
  auto statement = core::decode<StepStatement>(step.statement);
  statement.failures = failures;
  step.statement = core::encode(statement);
  for (TableUse& table : step.tables) {
    table.unique.reset();
    for (auto& conditions : table.alternatives) {
      std::erase_if(conditions, [&](const KeyCondition& condition) {
        return std::ranges::count(failures, condition.value, &FailedValue::position) > 0;
      });
    }
  }
  return step;
}

}  // namespace

ComputedValues compute_values(const Step& step, const List* values, const PlanState* scan) {
  const size_t count = list_length(values);
  auto* datums = static_cast<Datum*>(call([=] { return palloc(count * (sizeof(Datum) + sizeof(bool))); }));
  auto* nulls = reinterpret_cast<bool*>(datums + count);
  std::vector<FailedValue> failures;
  for (uint32_t i = 0; ExprState * value : each<ExprState>(values)) {
    NullableDatum result{0, true};
    if (auto error = try_to_evaluate(value, scan, result)) failures.push_back({i, std::move(*error)});
    datums[i] = result.value;
    nulls[i++] = result.isnull;
  }
  return {{datums, nulls}, failures.empty() ? std::nullopt : std::optional{with_failures(step, failures)}};
}

}  // namespace spindle::pg
