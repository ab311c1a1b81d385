// Plain sessions at other nodes, outside the distributed transaction.
#pragma once

#include <list>

#include "pg/ddl/replay.hpp"
#include "pg/remote/connection.hpp"

namespace spindle::pg {

// Its statements concern only its own site, and fire no ordinary event triggers.
class SiteSession : public Connection {
 public:
  explicit SiteSession(const Address& address);
  void set(const std::vector<Setting>& values);
};

// One session at each other node, with the caller's role and settings. Meanwhile no node joins or leaves.
class NodeSessions {
 public:
  // Connects to all, so that a node that is down stops the statement before it has changed anything.
  explicit NodeSessions(Node* statement);

  void set(const std::vector<Setting>& values);
  // Commits this backend's transaction, so that it holds nothing up, and runs `sql` at one node after another.
  void run_after_commit(const std::string& sql);

  [[nodiscard]] const Address& own_address() const { return own_address_; }
  [[nodiscard]] std::vector<Address> addresses() const;

 private:
  LockRelId node_list_;
  OnSuccess<std::function<void()>> unlock_{[this] { UnlockRelationIdForSession(&node_list_, RowShareLock); }};
  Address own_address_;
  std::list<SiteSession> sessions_;
};

}  // namespace spindle::pg
