#pragma once

#include "pg/exec/pruning.hpp"

namespace spindle::pg {

// Tells a SERIALIZABLE transaction what the step may read at these nodes.
void note_step(const Step& step, StepValues values, std::span<const core::NodeId> nodes);

}  // namespace spindle::pg
