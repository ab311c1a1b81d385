// Reading a whole table to validate a new constraint.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Calls `visit` with a row of the table for each of its rows anywhere. Only the given columns have values.
// It reads the latest rows, as the table's owner and beneath row security.
void for_each_row(Relation table, const std::vector<AttrNumber>& columns,
                  const std::function<void(TupleTableSlot*)>& visit);

}  // namespace spindle::pg
