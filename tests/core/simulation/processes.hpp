// What runs at a site from its start until it crashes.
#pragma once

#include "world.hpp"

namespace spindle::core::simulation {

// Clients and the mover stop here, and so do faults. Recovery then has until the end to clean up.
inline constexpr Timestamp kCalm = 120 * kMillisecond;
inline constexpr Timestamp kEnd = kCalm + 120 * kMillisecond;

void start_processes(World& world, Site& site);

}  // namespace spindle::core::simulation
