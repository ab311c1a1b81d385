// A participant's side of a routine that runs at its node: see remote/confinement.hpp.
#pragma once

#include "pg/base/names.hpp"
#include "pg/notify/notifications.hpp"
#include "pg/remote/service.hpp"
#include "pg/sequences/visitors.hpp"

#include "core/placement/placement.hpp"
#include "core/snapshot/clock.hpp"

namespace spindle::pg {

// What a routine can tell of its transaction, besides the role and settings that every request carries.
struct Circumstances {
  TimestampTz transaction_start = 0;
  TimestampTz statement_start = 0;
  bool read_only = false;
  bool restricted = false;  // Within a security-restricted operation.
  int32_t least_notice = 0;
  std::optional<core::Timestamp> snapshot_time;  // At REPEATABLE READ.

  static Circumstances present();

  static auto fields(auto& self) {
    return std::tie(self.transaction_start, self.statement_start, self.read_only, self.restricted, self.least_notice,
                    self.snapshot_time);
  }
};

// The origin's belief that the key is at the node.
struct KeyClaim {
  RelationName table;
  uint64_t stamp = 0;

  static auto fields(auto& self) { return std::tie(self.table, self.stamp); }
};

struct VisitRequest {
  Circumstances circumstances;
  std::string_view invocation;
  std::optional<KeyClaim> claim;  // With one, the visit is a trial.
  bool may_commit = false;        // The call is its whole transaction.

  static auto fields(auto& self) { return std::tie(self.circumstances, self.invocation, self.claim, self.may_commit); }
};

struct VisitReport {
  // With either of these, the routine has left no trace.
  std::optional<core::Placement> correction;
  std::optional<std::string> lacked;

  std::string result;
  std::vector<Notification> notifications;
  std::vector<SequenceUse> sequence_uses;
  bool has_deferred_triggers = false;
  bool committed = false;

  static auto fields(auto& self) {
    return std::tie(self.correction, self.lacked, self.result, self.notifications, self.sequence_uses,
                    self.has_deferred_triggers, self.committed);
  }
};

// VisitRequest -> VisitReport.
extern const Service kRunRoutine;
// The same, without an invocation. For the origin that is about to commit.
extern const Service kFireDeferredTriggers;

}  // namespace spindle::pg
