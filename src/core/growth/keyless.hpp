// A table without a key has one segment per node, and any row may be in any of them.
#pragma once

#include "core/growth/move.hpp"
#include "core/growth/survey.hpp"

namespace spindle::core {

// Spreads the rows evenly over as many hosts as the capacity calls for. There must be a host.
std::vector<Move> plan_keyless_moves(const Survey& survey);

}  // namespace spindle::core
