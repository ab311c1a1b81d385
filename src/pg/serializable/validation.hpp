// SERIALIZABLE is REPEATABLE READ with a check at commit: what the transaction read must still be so.
//
// At each node in turn it takes a commit lock on the tables that it used there, and compares the rows that it may have
// read, under its snapshot and now. Reading conflicts with writing, and the locks last until it has committed; they
// are prepared with it, so they outlive a crash. Hence a writer whose change it did not see commits after it, with a
// later timestamp, and the transaction is as if it had run in the instant of its commit. One that writes nothing is as
// if it had run at the time of its snapshot, and needs no check.
//
// This takes the place of PostgreSQL's own method, on plain tables too. That one lets transactions commit out of their
// serial order, which a snapshot taken for another site could show.
#pragma once

#include "core/serializable/footprint.hpp"

namespace spindle::pg {

// Throws 40001 unless the current transaction may commit. Tables are named by their OIDs at this site.
void validate(core::Footprint footprint);

}  // namespace spindle::pg
