// Which nodes can hold the rows that a step wants, given the values that it runs with.
#pragma once

#include "pg/catalog/layout.hpp"
#include "pg/exec/step.hpp"

namespace spindle::pg {

// A step's values: its parameters, then those that only its key conditions use.
struct StepValues {
  const Datum* values = nullptr;
  const bool* nulls = nullptr;
};

// Each once, in order of id. Allocates in the current memory context.
std::vector<core::NodeId> nodes_for(const TableUse& table, const Layout& layout, StepValues values);

}  // namespace spindle::pg
