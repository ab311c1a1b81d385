// Keeps rows that are stored elsewhere out of this site's indexes, and tells ON CONFLICT what their node found.
//
// PostgreSQL looks for a conflict before it inserts, and again as it indexes. For a remote row both look in the wrong
// place. So the node itself inserts unless there is a conflict; if there is, we report one while indexing, which makes
// PostgreSQL start over, and then answer its first look with the node's row.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Call it while a statement has the indexes open, before it indexes a remote row. It does no harm to others.
void wrap_indexes(Relation table);

void announce_conflict(Relation table, const ItemPointerData& with);
// The speculative insertion is over, so the next look is the one that counts.
void confirm_conflict();
void forget_conflict();

}  // namespace spindle::pg
