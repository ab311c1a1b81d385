// What a plan may read through PostgreSQL's own scans, as far as that can be told before it runs.
#pragma once

#include <map>

#include "core/reads/row_set.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

using RowsByTable = std::map<Oid, core::RowSet>;

RowsByTable rows_scanned(const PlannedStmt* statement, ParamListInfo parameters);

}  // namespace spindle::pg
