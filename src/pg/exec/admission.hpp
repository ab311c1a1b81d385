// Before a site runs a step, it checks that the origin routed it by a true picture of what the site holds.
#pragma once

#include "core/placement/placement.hpp"
#include "pg/exec/step.hpp"
#include "pg/txn/snapshots.hpp"

namespace spindle::pg {

// The origin's belief about one of the step's tables. No stamp means that the site has already confirmed it.
struct Claim {
  RelationName table;
  std::optional<uint64_t> stamp;

  static auto fields(auto& self) { return std::tie(self.table, self.stamp); }
};

struct AdmissionRequest {
  std::vector<Claim> claims;
  Access access = Access::kRead;
  SnapshotRef snapshot;
  std::optional<SnapshotRef> crosscheck;

  static auto fields(auto& self) { return std::tie(self.claims, self.access, self.snapshot, self.crosscheck); }
};

// The site's answer to a false claim.
struct Correction {
  uint32_t claim = 0;
  core::Placement placement;

  static auto fields(auto& self) { return std::tie(self.claim, self.placement); }
};

// Either a snapshot, registered with the current resource owner, under which the claims hold, or a correction.
struct Admission {
  Snapshot snapshot = nullptr;
  Snapshot crosscheck = nullptr;
  bool repeatable = false;
  bool rewound = false;
  std::optional<Correction> correction;

  void release() const;
};

// Locks the tables; for a writer, their placements too. The origin may pass its own snapshot.
Admission admit(const AdmissionRequest& request, const Reads& step_reads, Snapshot own = nullptr);

// Where the table's rows were at the snapshot's time, according to its home.
core::Placement placement_under(const SnapshotRef& snapshot, const TableUse& table);

}  // namespace spindle::pg
