#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Whether the plan may call a user's STABLE function that can run queries: one that is not written in C.
bool calls_stable_function(const PlannedStmt* statement);
// The same, STABLE or VOLATILE.
bool calls_querying_function(const PlannedStmt* statement);

void install_stable_function_cache();

}  // namespace spindle::pg
