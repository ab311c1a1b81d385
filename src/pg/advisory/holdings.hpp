// The advisory locks of a session.
//
// Away from the home, the session takes each lock there and then at its own site too. So PostgreSQL counts repeats,
// follows savepoints and fills pg_locks as always, and the home's lock is held for as long as the one here.
#pragma once

#include "pg/advisory/home.hpp"

namespace spindle::pg {

// False if the lock is busy and the request does not wait.
bool take_advisory_lock(const LockRequest& request);
// False if it is not held at session level.
bool release_advisory_lock(const AdvisoryLock& lock);
void release_all_advisory_locks();

// Between the commit protocol and whatever may still wait at commit.
void install_advisory_locks();

}  // namespace spindle::pg
