// The table proxy's part in upholding unique and exclusion constraints. The rest is the index proxy's.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Lays that over the functions that store rows. Call it once.
TableAmRoutine with_constraints(const TableAmRoutine& storing);

}  // namespace spindle::pg
