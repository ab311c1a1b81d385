// Keeps the rows that a READ COMMITTED statement will lock or change from moving after its moment.
//
// A writer needs its rows where they are now. One that reads nothing else just starts over at a later time. One that
// does cannot, or it would see a transaction in one table and not in another.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Before the statement's moment is set. It leaves out nodes that do not answer.
void hold_targets_in_place(const PlannedStmt* statement);

}  // namespace spindle::pg
