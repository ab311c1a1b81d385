// Every site must choose the same partition for a row.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Throws if the choice depends on OIDs, as an enum's hash and the order of regclass values do.
void check_partition_key(Oid partitioned_table);

}  // namespace spindle::pg
