// Aggregates over one spread table: each site returns a state for each of its groups, and the origin combines them,
// just as PostgreSQL's parallel workers and leader do. So the result is the same to the last digit.
#pragma once

#include "pg/plan/costs.hpp"

namespace spindle::pg {

void add_aggregate_path(PlannerInfo* root, RelOptInfo* table, RelOptInfo* grouped, GroupPathExtraData* grouping);

}  // namespace spindle::pg
