#include "pg/txn/snapshots.hpp"

#include <map>

#include "pg/base/handles.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/reads/bounds.hpp"
#include "pg/remote/service.hpp"
#include "pg/txn/statements.hpp"
#include "pg/txn/targets.hpp"

extern "C" {
#include "tcop/pquery.h"
}

namespace spindle::pg {
namespace {

// Rewinding a little costs less than the message that ends a participant's transaction.
constexpr Timestamp kAgeToKeepUs = 100'000;

struct KeptView {
  View view;
  Snapshot holds_xmin = nullptr;
};
std::map<uint32_t, KeptView> kept;

void keep_only(std::span<const uint32_t> moments) {
  std::erase_if(kept, [&](const auto& entry) {
    if (std::ranges::count(moments, entry.first) > 0) return false;
    UnregisterSnapshotFromOwner(entry.second.holds_xmin, TopTransactionResourceOwner);
    return true;
  });
}

// Without a view, it is of the present.
Snapshot register_copy(const View* view, CommandId command) {
  call([=] { PushCopiedSnapshot(view != nullptr ? GetActiveSnapshot() : GetLatestSnapshot()); });
  Snapshot snapshot = GetActiveSnapshot();
  snapshot->curcid = command;
  if (!Moment::is_in_use(snapshot)) Moment::note_use(snapshot);
  if (view != nullptr) {
    snapshot->xmin = view->xmin();
    view->apply_to(snapshot);
  }
  call([=] {
    RegisterSnapshot(snapshot);
    PopActiveSnapshot();
  });
  return snapshot;
}

Snapshot register_kept(const SnapshotRef& reference, const Reads& reads) {
  keep_only(reference.to_keep);
  stay_in_transaction();
  KeptView& entry = kept.try_emplace(reference.moment, KeptView{{reference.time, false}}).first->second;
  entry.view.cover(reads);
  Snapshot snapshot = register_copy(&entry.view, reference.command);
  if (entry.holds_xmin == nullptr) {
    entry.holds_xmin = call([=] { return RegisterSnapshotOnOwner(snapshot, TopTransactionResourceOwner); });
  }
  return snapshot;
}

SnapshotRef reference_to(const Moment* moment, Reading reading, CommandId command) {
  SnapshotRef reference{reading, command, IsolationUsesXactSnapshot(), 0, 0, {}};
  if (moment == nullptr) return reference;
  reference.time = moment->time();
  reference.moment = moment->id();
  if (reading == Reading::kOfTransaction || read_clock() - reference.time > kAgeToKeepUs) {
    reference.to_keep = Moment::live_ids();
  }
  return reference;
}

Reading reading_at(const Moment* moment) {
  if (moment == nullptr) return Reading::kSole;
  return moment == transaction_moment() ? Reading::kOfTransaction : Reading::kOfStatement;
}

// Its rows are read later, and perhaps more than once.
bool is_opening_cursor() {
  return ActivePortal != nullptr && ActivePortal->status == PORTAL_DEFINED && ActivePortal->visible &&
         ActivePortal->name[0] != '\0';
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) keep_only({});
  if (event == XACT_EVENT_ABORT) kept.clear();
}

}  // namespace

SnapshotRef SnapshotRef::of(Snapshot snapshot) {
  auto moment = Moment::of(snapshot);
  if (moment && !moment->is_set()) moment.reset();
  return reference_to(moment.get(), reading_at(moment.get()), snapshot->curcid);
}

Snapshot register_snapshot(const SnapshotRef& reference, const Reads& reads) {
  if (reference.reading == Reading::kSole) {
    await_prepared_writers(reads);
    return register_copy(nullptr, reference.command);
  }
  if (is_participant() && !reference.to_keep.empty()) return register_kept(reference, reads);
  View view{reference.time, false};
  view.cover(reads);
  return register_copy(&view, reference.command);
}

void add_record_of(Oid relid, RowsByTable& rows) {
  const Oid records = dictionary_relation("table_entry");
  rows[records].unite(rows_meeting(records, {1, BTEqualStrategyNumber, OIDOID, {ObjectIdGetDatum(relid), false}}));
}

LayoutPtr layout_under(const SnapshotRef& reference, Oid relid) {
  Snapshot snapshot = register_snapshot(reference, Reads{[=] {
                                          RowsByTable rows;
                                          add_record_of(relid, rows);
                                          return rows;
                                        }});
  LayoutPtr layout = recorded_layout(relid, snapshot);
  UnregisterSnapshot(snapshot);
  return layout;
}

ScanSnapshot::ScanSnapshot(const EState* executor, bool only_scan, bool locks_rows)
    : executor_(executor),
      locks_rows_(locks_rows),
      late_(Moment::is_in_use(executor->es_snapshot)),
      moment_(Moment::of(executor->es_snapshot)) {
  check_snapshot_has_time();
  only_scan_ = !moment_ && only_scan;
  open_ = only_scan_ && !is_opening_cursor();
  if (open_) {
    own_serves_ = !may_lack_prepared();
    return;
  }
  if (!moment_) moment_ = std::make_shared<Moment>(late_);
  if (!moment_->is_set()) {
    hold_targets_in_place(executor->es_plannedstmt);
    moment_->agree_with_all();
  }
  moment_->impose(executor->es_snapshot, Reads::of_plan(executor->es_plannedstmt, executor->es_param_list_info));
  own_serves_ = moment_->is_exact();
}

// A STABLE function's queries do, and they cannot lock rows.
bool ScanSnapshot::may_share_snapshot() const {
  return !locks_rows_ && (ActivePortal == nullptr || ActivePortal->queryDesc == nullptr ||
                          ActivePortal->queryDesc->estate != executor_);
}

void ScanSnapshot::aim_at(std::span<const NodeId> nodes) {
  if (!open_) return;
  const bool shared = may_share_snapshot();
  if (nodes.size() <= 1 && !shared) {
    moment_.reset();
  } else if (!moment_ || !std::ranges::includes(asked_, nodes)) {
    moment_ = std::make_shared<Moment>(late_);
    moment_->agree_with(nodes);
    asked_.assign(nodes.begin(), nodes.end());
    own_serves_ = false;
    if (shared) moment_->mark(executor_->es_snapshot);
  }
}

void ScanSnapshot::check_reached(NodeId node) const {
  if (moment_) moment_->check_reached(node);
}

void ScanSnapshot::renew(std::span<const NodeId> nodes) {
  own_serves_ = false;
  moment_.reset();
  if (open_) return;
  moment_ = std::make_shared<Moment>();
  moment_->agree_with(nodes);
}

Reading ScanSnapshot::reading() const { return reading_at(moment_.get()); }

SnapshotRef ScanSnapshot::reference() const {
  return reference_to(moment_.get(), reading(), executor_->es_snapshot->curcid);
}

std::optional<SnapshotRef> ScanSnapshot::crosscheck() const {
  if (executor_->es_crosscheck_snapshot == InvalidSnapshot) return std::nullopt;
  return SnapshotRef::of(executor_->es_crosscheck_snapshot);
}

void install_snapshots() {
  RegisterXactCallback(on_transaction_event, nullptr);
  install_horizon();
  install_statement_hooks();
}

}  // namespace spindle::pg
