#include "pg/exec/explain.hpp"

#include "core/base/wire.hpp"
#include "pg/base/handles.hpp"
#include "pg/catalog/images.hpp"

extern "C" {
#include "utils/ruleutils.h"
}

namespace spindle::pg {
namespace {

List* names_of(std::vector<NodeId> nodes) {
  std::ranges::sort(nodes);
  nodes.erase(std::unique(nodes.begin(), nodes.end()), nodes.end());
  List* names = NIL;
  for (const NodeId node : nodes) {
    const std::string name = node_entry(node).name;
    names = call([&] { return lappend(names, pstrdup(name.c_str())); });
  }
  return names;
}

List* parameters_of(const Step& step, const ValuesInPlan& values, ExplainState* output) {
  return call([&] {
    List* context = set_deparse_context_plan(output->deparse_cxt, values.node->ss.ps.plan, values.ancestors);
    List* shown = NIL;
    for (int i = 0; i < static_cast<int>(step.parameter_types.size()); ++i) {
      auto* value = static_cast<Node*>(list_nth(values.expressions, i));
      shown = lappend(shown, psprintf("$%d = %s", i + 1, deparse_expression(value, context, true, false)));
    }
    return shown;
  });
}

}  // namespace

bool known_before_running(List* values, const EState* executor) {
  for (Node* value : each(values)) {
    const auto* parameter = NODE_AS(Param, value);
    const bool is_bound =
        parameter != nullptr && parameter->paramkind == PARAM_EXTERN && executor->es_param_list_info != nullptr;
    if (!is_bound && !IsA(value, Const)) return false;
  }
  return true;
}

void explain_step(const Step& step, const std::optional<std::vector<NodeId>>& nodes, const ValuesInPlan& values,
                  ExplainState* output) {
  std::vector<NodeId> holders;
  bool pruned_later = false;
  for (const TableUse& table : step.tables) {
    const auto of_table = image_of(table.relid)->placement().nodes();
    holders.insert(holders.end(), of_table.begin(), of_table.end());
    pruned_later = pruned_later || (!nodes && !table.alternatives.empty());
  }
  List* sites = names_of(nodes.value_or(holders));
  List* parameters = parameters_of(step, values, output);
  const auto statement = core::decode<StepStatement>(step.statement);
  call([&] {
    ExplainPropertyList(pruned_later ? "Sites Chosen By Key From" : "Sites", sites, output);
    ExplainPropertyText("Sent", statement.sql.c_str(), output);
    if (parameters != NIL) ExplainPropertyList("Parameters", parameters, output);
    if (statement.partial_aggregates) ExplainPropertyText("Aggregates", "partial", output);
  });
}

}  // namespace spindle::pg
