// Finds, a batch at a time, the new rows whose deferrable constraint needs a recheck, and has PostgreSQL queue that.
//
// Queueing one for every row would be simpler. But a table with triggers pending refuses ALTER TABLE, and the first
// of two rival writers would wait for the second.
#pragma once

#include "pg/constraints/probe.hpp"

namespace spindle::pg {

// `row` may be a ticket.
void note_deferrable_entry(Sought entry, const ItemPointerData& row);
size_t deferrable_entry_count();

// For the entries of this savepoint level, whose rows must be stored by now. The rechecks join the AFTER triggers of
// the running statement. Once those have fired, they get a round of their own.
enum class Triggers : uint8_t { kStillToFire, kFired };
void queue_rechecks(Triggers triggers);

// On the rollback of a savepoint of that level, or with 1 of the transaction.
void discard_deferrable_entries(int level);

}  // namespace spindle::pg
