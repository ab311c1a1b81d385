// What goes on at the sites of this database: transactions, waits, and what is prepared.
#pragma once

#include "core/deadlock/wait_graph.hpp"
#include "pg/deadlock/survey.hpp"

namespace spindle::pg {

// A process that is in a transaction.
struct Process {
  NodeId site{};
  int32_t pid = 0;
  core::Origin transaction;
  TransactionId xid = InvalidTransactionId;
  std::optional<std::string> role, state, transaction_start, query;

  [[nodiscard]] bool at_origin() const { return site == transaction.node; }
  static auto fields(auto& self) {
    return std::tie(self.site, self.pid, self.transaction, self.xid, self.role, self.state, self.transaction_start,
                    self.query);
  }
};

struct Prepared {
  NodeId site{};
  std::string gid;
  bool overdue = false;  // Older than a commit normally takes.

  static auto fields(auto& self) { return std::tie(self.site, self.gid, self.overdue); }
};

struct SiteReport {
  NodeId site{};
  uint64_t boot = 0;
  std::vector<Process> processes;
  std::vector<Prepared> prepared;
  std::vector<core::Wait> waits;

  static auto fields(auto& self) { return std::tie(self.site, self.boot, self.processes, self.prepared, self.waits); }
};

// The reports of this site and of those that answered. They are not of the same instant.
class Scene {
 public:
  // Of all nodes that answer within a few seconds. Needs a transaction.
  static Scene now();

  // Needs no transaction, so that none stays open while nodes are slow.
  static std::vector<SiteReport> ask(Survey& survey, const Addresses& nodes, std::chrono::milliseconds patience);

  // Adds this site's report, and so needs a transaction.
  explicit Scene(std::vector<SiteReport> others);

  [[nodiscard]] const std::vector<SiteReport>& reports() const { return reports_; }
  [[nodiscard]] bool heard_from(NodeId node) const;
  [[nodiscard]] std::vector<core::Wait> waits() const;

  // Null if the origin did not answer, or no longer runs the transaction.
  [[nodiscard]] const Process* origin_process(const core::Origin& transaction) const;
  [[nodiscard]] const Process* origin_process(const std::string& gid) const;

  [[nodiscard]] std::string name_of(NodeId node) const;
  // `site2/4711`: the origin's node and process.
  [[nodiscard]] std::string name_of(const core::Origin& transaction) const;

 private:
  std::vector<SiteReport> reports_;
  std::vector<NodeEntry> nodes_;
};

}  // namespace spindle::pg
