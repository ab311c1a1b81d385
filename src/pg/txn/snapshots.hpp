// The snapshots under which a statement reads at each site.
//
// A site takes one for a statement when the statement first reaches it, and keeps it for the statement's later
// requests. The snapshots of different sites are not of the same instant.
#pragma once

#include <tuple>

#include "pg/base/postgres.hpp"

namespace spindle::pg {

enum class Reading : uint8_t {
  kShared,   // Under the statement's snapshot.
  kSole,     // The statement reads nothing else, so the site may take a snapshot of its own and keep nothing.
  kRenewed,  // Rows have moved since the statement's snapshot: from now on it reads this site under a new one.
};

// How a request names its snapshot.
struct SnapshotRef {
  uint32_t id = 0;
  CommandId command = 0;
  Reading reading = Reading::kShared;
  std::vector<uint32_t> in_use;  // The site may forget all others.

  static auto fields(auto& self) { return std::tie(self.id, self.command, self.reading, self.in_use); }
};

// A statement's snapshot, at its origin, for as long as a scan may use it.
class StatementSnapshot {
 public:
  explicit StatementSnapshot(Snapshot own);
  StatementSnapshot(const StatementSnapshot&) = delete;
  StatementSnapshot& operator=(const StatementSnapshot&) = delete;
  ~StatementSnapshot();

  [[nodiscard]] SnapshotRef reference(Reading reading) const;
  [[nodiscard]] Snapshot own() const { return own_; }

 private:
  Snapshot own_;
  uint32_t id_;
};

// This site's snapshot for a request, registered with the current resource owner. The origin passes its own.
Snapshot register_snapshot(const SnapshotRef& reference, Snapshot own = nullptr);

// Throws unless this transaction's isolation level can be upheld across sites.
void check_isolation_level();

void install_snapshots();

}  // namespace spindle::pg
