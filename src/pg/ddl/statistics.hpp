// After VACUUM or ANALYZE has left each node with the statistics of its own rows, gives it those of whole tables.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Takes only the tables that the current role may analyze. With `commit_each`, every table has its own transaction.
void gather_statistics(const VacuumStmt* statement, bool commit_each);

}  // namespace spindle::pg
