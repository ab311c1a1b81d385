// The row that WHERE CURRENT OF means. PostgreSQL takes the cursor's ctid, asks the table for that row's latest
// version, and fetches it under the statement's snapshot.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Throws 40001 if the mover has taken the row, which FOR UPDATE prevents.
void find_current_version(Relation table, ItemPointer tid, Snapshot snapshot);

// Whether that is the version just found, and visible. Its node would take another snapshot if asked again, and a
// change committed in between would hide the row.
bool take_current_version(Relation table, const ItemPointerData& tid);

}  // namespace spindle::pg
