// What it costs to use other sites, in the planner's units, and how large their tables are.
#pragma once

#include "pg/base/postgres.hpp"

extern "C" {
#include "nodes/pathnodes.h"
}

namespace spindle::pg {

// A round trip over loopback takes about as long as scanning a thousand rows.
inline constexpr Cost kRequestCost = 10;

Cost transfer_cost(double rows, int width);

// Replaces the size of the rows stored here with that of the whole table.
void estimate_whole_table(PlannerInfo* root, Oid relid, RelOptInfo* table);

}  // namespace spindle::pg
