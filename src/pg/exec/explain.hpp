// What EXPLAIN shows of a step: the sites, the SQL sent to them, and its parameters.
#pragma once

#include "pg/catalog/nodes.hpp"
#include "pg/compat.hpp"
#include "pg/exec/step.hpp"

namespace spindle::pg {

// Whether a step's values can be computed without running the plan or any function.
bool known_before_running(List* values, const EState* executor);

struct ValuesInPlan {
  CustomScanState* node;
  List* ancestors;
  List* expressions;
};

// Without `nodes`, they are chosen as the plan runs, from all that hold the tables.
void explain_step(const Step& step, const std::optional<std::vector<NodeId>>& nodes, const ValuesInPlan& values,
                  ExplainState* output);

}  // namespace spindle::pg
