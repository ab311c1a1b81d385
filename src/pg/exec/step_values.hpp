// Computes the parts of a step that do not depend on the row, before the step runs.
//
// One server would compute such a part only when a row reaches it. So a failure here is not raised, but sent along in
// the value's place, and a node raises it when it needs the value.
#pragma once

#include "pg/exec/pruning.hpp"

namespace spindle::pg {

struct ComputedValues {
  StepValues values;
  std::optional<Step> amended;  // To be run instead, if some have failed.
};

// `values` are ExprStates of `scan`. Allocates in the current memory context.
ComputedValues compute_values(const Step& step, const List* values, const PlanState* scan);

}  // namespace spindle::pg
