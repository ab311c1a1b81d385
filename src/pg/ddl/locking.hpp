// Locking at every site without deadlock.
//
// A query locks a table at its origin and then at the sites that hold its rows, in no fixed order. So no order of
// sites is safe for a statement that wants a table to itself, and no site can see the cycle. Instead, such a statement
// never waits long: it gives up all its locks, pauses and tries again. Each new attempt first asks all sites at once
// for the locks that the earlier ones turned out to need. Two schema changes that collide part in the same way.
#pragma once

#include "core/base/ids.hpp"
#include "pg/base/handles.hpp"

namespace spindle::pg {

// Runs `attempt` in a subtransaction under a short lock_timeout, again and again until no lock holds it up. The
// caller's own lock_timeout bounds the whole.
void retry_until_unblocked(Node* statement, const std::function<void()>& attempt);

// For use within an attempt. The caller has checked that the role may take these locks.
void lock_everywhere(std::span<const Oid> relations, LOCKMODE mode);

// Keeps nodes from joining and leaving until the transaction ends, and returns the other nodes.
std::vector<core::NodeId> hold_other_nodes();

}  // namespace spindle::pg
