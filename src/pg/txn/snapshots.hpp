// The snapshots under which a statement reads at each site.
//
// A statement that may read at several sites has a Moment, and each site gives it a View of that time. One that
// reads in one place only needs neither: that site's own snapshot is as good.
#pragma once

#include <tuple>

#include "core/snapshot/reading.hpp"
#include "pg/catalog/layout.hpp"
#include "pg/txn/moment.hpp"

namespace spindle::pg {

using core::Reading;

// How a request names its snapshot.
struct SnapshotRef {
  Reading reading = Reading::kSole;
  CommandId command = 0;
  bool repeatable = false;  // Changing a row that another has changed since is an error.
  Timestamp time = 0;
  uint32_t moment = 0;
  std::vector<uint32_t> to_keep;  // Unless it is empty, the site keeps the views of these moments and no others.

  // The snapshot's moment, or without one the present.
  static SnapshotRef of(Snapshot snapshot);

  static auto fields(auto& self) {
    return std::tie(self.reading, self.command, self.repeatable, self.time, self.moment, self.to_keep);
  }
};

// This site's snapshot of these rows for a request, registered with the current resource owner.
Snapshot register_snapshot(const SnapshotRef& reference, const Reads& reads);

// The row that says which of a table's rows this site holds.
void add_record_of(Oid relid, RowsByTable& rows);
// That record, under the snapshot.
LayoutPtr layout_under(const SnapshotRef& reference, Oid relid);

// The snapshot of one scan of a spread table, at its origin.
class ScanSnapshot {
 public:
  // While the executor starts. If the statement has no other scan, choosing the time is left to aim_at().
  ScanSnapshot(const EState* executor, bool only_scan, bool locks_rows);

  // Before each attempt to reach these nodes. Has no effect once the time is chosen for good.
  void aim_at(std::span<const NodeId> nodes);
  void check_reached(NodeId node) const;
  // The scan has begun to return rows.
  void hold() { open_ = open_ && moment_ == nullptr; }
  // From now on this scan alone reads at a later time. For one that reads in one place, and for a READ COMMITTED
  // writer whose rows have moved.
  void renew(std::span<const NodeId> nodes);

  // Whether nothing else in the statement depends on this scan's time.
  [[nodiscard]] bool reads_alone() const { return only_scan_; }
  [[nodiscard]] Reading reading() const;
  [[nodiscard]] SnapshotRef reference() const;
  // What a foreign key's action checks the rows that it changes against.
  [[nodiscard]] std::optional<SnapshotRef> crosscheck() const;
  // The executor's snapshot if it serves for the rows stored here, or else null.
  [[nodiscard]] Snapshot own() const { return own_serves_ ? executor_->es_snapshot : nullptr; }

 private:
  [[nodiscard]] bool may_share_snapshot() const;

  const EState* executor_;
  bool locks_rows_;
  bool late_;
  std::shared_ptr<Moment> moment_;
  std::vector<NodeId> asked_;
  bool only_scan_ = false;
  bool open_ = false;
  bool own_serves_ = true;
};

void install_snapshots();

}  // namespace spindle::pg
