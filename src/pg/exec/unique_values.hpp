// Narrows a look-up by a unique column to the node that has the value.
#pragma once

#include "pg/exec/pruning.hpp"
#include "pg/history/clock.hpp"

namespace spindle::pg {

// Those of the layout's nodes that can have such a row at `time`, or with 0 now. The answer may be out of date as soon
// as it is given, unless the time has passed.
std::vector<core::NodeId> nodes_for(const UniqueValue& sought, const Layout& layout, StepValues values, Timestamp time);

}  // namespace spindle::pg
