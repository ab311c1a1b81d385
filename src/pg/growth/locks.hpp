// Locks that growth takes or watches, at this site.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Taken at a table's home by whoever changes its placement without AccessExclusiveLock. Lasts the transaction.
void lock_changes(Oid relid);

// A transaction at this site, by its virtual id.
enum class Locker : uint64_t {};

// The other transactions, prepared ones too, whose locks on the table conflict with the mode. Autovacuum is left out.
std::vector<Locker> lockers_of(Oid relid, LOCKMODE mode);

// Whether another transaction may be writing the table.
bool has_writers(Oid relid);

// Waits without making anyone else wait, and heeds lock_timeout.
void wait_for_end_of(Locker locker);

// The strongest lock that this transaction holds on the table, or NoLock.
LOCKMODE own_lock_on(Oid relid);

}  // namespace spindle::pg
