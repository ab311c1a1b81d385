// NOTIFY across sites.
//
// The origin notifies its own listeners as always, and keeps a copy. Once the transaction has committed everywhere,
// and before its client hears of that, each other node repeats the notifications in a transaction of its own. So no
// prepared transaction has any. A lock at the home of advisory locks gives all sites the same order of commits.
//
// A node that cannot be reached misses them. If it is the one with the lock, concurrent commits go unordered.
#pragma once

#include <tuple>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

struct Notification {
  std::string channel;
  std::string payload;

  auto operator<=>(const Notification&) const = default;
  static auto fields(auto& self) { return std::tie(self.channel, self.payload); }
};

void notify(const Notification& notification);

// A participant only collects them. It cannot commit unless they were taken, to be passed to its origin.
std::vector<Notification> take_notifications();

// Between the commit protocol and whatever may still wait at commit.
void install_notifications();

}  // namespace spindle::pg
