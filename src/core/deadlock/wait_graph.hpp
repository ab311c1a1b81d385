// Finds the deadlocks that no one site can see.
//
// A wait is one process, at one site, queued for a lock. A transaction may have a wait at each site, and cannot end
// until all of them do. So a wait depends on every wait of the transactions that block it:
//
//   at site 1: A waits for B (since 10:00:00)      at site 2: B waits for A (since 10:00:05)
//
// Of a cycle's waits, the one that began last closes it, and its transaction, B, is the victim. Sites that see the
// same waits choose the same victims, so they need no leader. Clock skew changes who is chosen, but not how many.
#pragma once

#include <string>
#include <vector>

#include "core/commit/origin.hpp"

namespace spindle::core {

struct Blocker {
  Origin transaction;  // No one's, for a prepared transaction that its origin no longer runs.
  std::string gid;     // If it is prepared.

  bool operator==(const Blocker&) const = default;
  static auto fields(auto& self) { return std::tie(self.transaction, self.gid); }
};

struct Wait {
  NodeId site{};
  int32_t pid = 0;
  int64_t since_us = 0;  // By the site's clock. With site and pid, it identifies the wait.
  Origin transaction;
  std::string lock;  // In words.
  // The lock is given up as soon as its holder gets on at this site, like a place in the queue for a row.
  bool passing = false;
  // Those that hold the lock, or are ahead in its queue, in a conflicting mode.
  std::vector<Blocker> blockers;
  // One of many brief attempts. Ending it costs its statement only that attempt.
  bool retrying = false;

  bool operator==(const Wait&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.site, self.pid, self.since_us, self.transaction, self.lock, self.passing, self.blockers,
                    self.retrying);
  }
};

// Each wait is blocked by the transaction of the next, and the last by that of the first, which is the victim.
using Cycle = std::vector<Wait>;

// One cycle for each victim, with no other victim in it. Attempts are chosen first, then background work. Where cycles
// overlap, some may show only once these victims are gone.
// A cycle within one site is left to that site, which may be able to undo it by reordering a queue.
std::vector<Cycle> find_deadlocks(std::vector<Wait> waits);

// Sites are not seen at the same instant, so one look can show a cycle that never existed. What two looks have in
// common did exist all at once, provided that the second began after the first had ended.
std::vector<Wait> lasting_waits(const std::vector<Wait>& first, const std::vector<Wait>& second);

}  // namespace spindle::core
