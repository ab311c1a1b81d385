// What the current role may learn of where a table's rows are. The bounds of segments are keys of rows.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Whether it may name a key in a query, and so find out which node that goes to.
bool may_select_key(Oid relid, const core::Placement& placement);

bool may_see_bounds(Oid relid, const core::Placement& placement);

}  // namespace spindle::pg
