// The general write path: decides, as each statement starts, which of its tables need the proxy.
#pragma once

#include "pg/write/routed_tables.hpp"

namespace spindle::pg {

// For COPY, which has no plan: routes inserts into a locked table or its partitions while the result lives. It is
// null if they all are stored here. Call finish_writes() after the last row.
std::unique_ptr<RoutedWrites> route_inserts(Oid relid);
void finish_writes();

void install_writes();

}  // namespace spindle::pg
