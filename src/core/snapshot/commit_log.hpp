// A site's recent commits, from which a snapshot of the present is rewound to an earlier time.
//
//   xid   10  11  12  13        A snapshot taken now sees all four. Rewound to time 6, it sees 10 and 12: it lists
//   time   5   8   6   9        11 as running, and ends before 13, which got its xid after the clock had passed 6.
//
// Ending early keeps the list short: those that remain all ran at one instant, as in any snapshot.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "core/snapshot/clock.hpp"

namespace spindle::core {

// A transaction's number at one site. Numbers wrap around, leaving out the first three.
using Xid = uint32_t;

constexpr bool precedes(Xid one, Xid other) { return static_cast<int32_t>(one - other) < 0; }

// Which committed transactions a snapshot sees: those before `xmax` that are not listed.
struct Visibility {
  Xid xmin = 0;  // It sees all before this.
  Xid xmax = 0;
  std::vector<Xid> running;
  std::vector<Xid> running_children;
  bool children_unlisted = false;  // Then a subtransaction is judged by its parent.

  [[nodiscard]] bool sees(Xid xid) const;
  // Does not look for a transaction that is listed already: call tidy() after the last.
  void hide(Xid xid, bool has_children);
  void tidy();
};

struct Commit {
  Timestamp time = 0;
  Xid xid = 0;
  uint32_t database = 0;
  bool has_children = false;
};

// Holds no pointers but to its storage, so it can lie in shared memory. The caller locks it.
class CommitLog {
 public:
  struct Entry {
    Commit commit;
    Timestamp latest = 0;  // Of this and all earlier entries. A prepared transaction commits out of order.
    Xid newest_before = 0;
  };

  // Commits up to `start` are unknown.
  CommitLog(std::span<Entry> ring, Timestamp start) : ring_(ring), forgotten_(start), latest_(start) {}

  // Tells of a transaction's highest xid, before or as it takes a timestamp, whether to commit or to prepare.
  void note_xid(Xid xid);
  // Before the commit becomes visible, and after the clock has reached its time.
  void append(const Commit& commit);

  // Hides the database's commits after `time` from a snapshot that was taken before this call. Returns false if
  // some may be forgotten.
  [[nodiscard]] bool rewind(Visibility& snapshot, uint32_t database, Timestamp time) const;

  // Whether a commit in any database may be later than `time`.
  [[nodiscard]] bool reaches_past(Timestamp time) const { return latest_ > time; }

 private:
  std::span<Entry> ring_;
  uint64_t appended_ = 0;
  Timestamp forgotten_;
  Timestamp latest_;
  Xid newest_ = 0;
};

}  // namespace spindle::core
