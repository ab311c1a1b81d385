// Reads ahead for the AFTER triggers of rows that this transaction has inserted.
//
// PostgreSQL fires them row by row, in the order of insertion. So the first row's node is asked for a run of the rows
// that follow it, and the foreign keys of a whole run are checked at once.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// For a remote row that this transaction has inserted.
void fetch_new_row(Relation table, const ItemPointerData& tid, TupleTableSlot* row);

// Whether the row is a new one, and all that it references is known to exist and has been locked.
bool has_parents_held(Relation table, TupleTableSlot* row);

// Due when locks are lost, and before a table could be emptied or altered.
void forget_new_rows();

}  // namespace spindle::pg
