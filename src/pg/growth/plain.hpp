// Taking a table that is wholly at one node out of the plain state and back, by the rules in catalog/tables.hpp.
// Both run transactions of their own.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/growth/locks.hpp"

namespace spindle::pg {

// The way out, which may take several attempts.
class PlainExit {
 public:
  // Returns once rows may leave the node. While transactions that may have planned for a plain table still run,
  // it throws at lock_timeout. The next call waits for the same ones only, so newcomers cannot hold it up for ever.
  void pass(Oid relid, NodeId node);

 private:
  std::optional<std::vector<Locker>> lockers_;
};

// Returns whether the table is now plain at its only node. It is not while a snapshot from before its last move lives.
bool try_to_make_plain(Oid relid, const core::Placement& placement);

}  // namespace spindle::pg
