// Puts right the snapshot that PostgreSQL took for a statement. Some need a Moment before they show any sign of
// reading another site: the first of a REPEATABLE READ transaction, and one that calls a STABLE function, whose queries
// share its snapshot. The others only wait for what is prepared here.
#pragma once

#include "pg/txn/moment.hpp"

namespace spindle::pg {

// Null at READ COMMITTED.
const Moment* transaction_moment();
// For a participant that borrows its origin's.
void set_transaction_moment(std::shared_ptr<Moment> moment);

// Throws if the transaction has imported a snapshot that holds only for this site.
void check_snapshot_has_time();

// Whether the snapshot of the statement that is starting may lack a transaction that had committed at other sites.
bool may_lack_prepared();

void install_statement_hooks();

}  // namespace spindle::pg
