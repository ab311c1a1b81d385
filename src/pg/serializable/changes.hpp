#pragma once

#include "core/reads/row_set.hpp"
#include "core/serializable/balance.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

// How the rows in these boxes, of those stored here, differ between two snapshots. The caller has locked the table.
core::Balance changes_between(Snapshot before, Snapshot after, Oid relid, std::span<const core::Box> boxes);

}  // namespace spindle::pg
