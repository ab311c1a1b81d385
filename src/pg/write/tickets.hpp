// AFTER triggers remember a row by its ctid, which a queued row does not have yet. A ticket is a remote ctid at no
// node, and stands for the row's own until the transaction ends.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

ItemPointerData issue_ticket();
bool is_ticket(const ItemPointerData& tid);

// Once the row is stored.
void fill_ticket(const ItemPointerData& ticket, const ItemPointerData& tid);
ItemPointerData redeem_ticket(const ItemPointerData& ticket);

void forget_tickets();

}  // namespace spindle::pg
