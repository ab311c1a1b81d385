// Gives a Moment to the statements that need one before they show any sign of reading another site:
//  - the first of a REPEATABLE READ transaction;
//  - one that calls a STABLE function, whose queries share its snapshot;
//  - one that needs settled reads while something is prepared here.
#pragma once

#include "pg/txn/moment.hpp"

namespace spindle::pg {

// Null at READ COMMITTED.
const Moment* transaction_moment();
bool has_imported_snapshot();

// A transaction ends at its sites one after another. Whoever has got a row lock that it held at one site must also
// see what it wrote at the others: a foreign key's check, and whatever follows SELECT FOR UPDATE or FOR SHARE.
// So must everyone just after a crash.
bool needs_settled_reads();
void note_row_locks();

std::vector<Oid> tables_of(const PlannedStmt* statement);

void install_statement_hooks();

}  // namespace spindle::pg
