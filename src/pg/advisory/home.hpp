// The node that grants all advisory locks of a database: its oldest member, which no join can change.
//
// For a session of another site, that session's participant takes the lock, and keeps it until it is told or its
// connection ends. So the home's lock manager queues every waiter, as one server's would.
#pragma once

#include <tuple>

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

struct AdvisoryLock {
  // PostgreSQL's own numbers for the two forms of key, and one that no user can name.
  enum class Space : uint8_t { kOneKey = 1, kTwoKeys = 2, kNotifications = 3 };

  Space space = Space::kOneKey;
  uint32_t high = 0;
  uint32_t low = 0;
  bool shared = false;

  [[nodiscard]] LOCKTAG tag() const;
  [[nodiscard]] LOCKMODE mode() const { return shared ? ShareLock : ExclusiveLock; }
  // In this process.
  [[nodiscard]] bool is_held() const;

  auto operator<=>(const AdvisoryLock&) const = default;
  static auto fields(auto& self) { return std::tie(self.space, self.high, self.low, self.shared); }
};

struct LockRequest {
  AdvisoryLock lock;
  bool for_session = true;
  bool waits = true;

  static auto fields(auto& self) { return std::tie(self.lock, self.for_session, self.waits); }
};

NodeId advisory_home();

// In this site's lock manager, whoever is the home.
bool take_here(const LockRequest& request);

enum class Grant : uint8_t { kGranted, kBusy, kNotTheHome };

// At another node, the lock is taken for the session whatever the request says. After an error it may be held.
Grant request_lock(NodeId home, LockRequest request);

// Give up those of these session-level locks that are held. Both need no transaction, and serve in a failed one.
void release_here(const std::vector<AdvisoryLock>& locks);
void release_at(NodeId other, const std::vector<AdvisoryLock>& locks) noexcept;

// For the transaction that drops a node which is running. If that is the home, keeps it from granting more, and
// throws unless those that it has granted are soon released.
void close_advisory_home(NodeId leaving);

}  // namespace spindle::pg
