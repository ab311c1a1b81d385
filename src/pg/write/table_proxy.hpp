// A table access method that is heap for the rows stored here, and passes the others on to their nodes.
//
// Over it, PostgreSQL's own ModifyTable, LockRows and COPY run at the origin, and with them defaults, constraints,
// triggers, row security, RETURNING and READ COMMITTED's rechecks.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

const TableAmRoutine* table_proxy();

}  // namespace spindle::pg
