#include "pg/txn/snapshots.hpp"

#include <map>

#include "pg/base/error.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

std::vector<uint32_t> ids_in_use;
std::map<uint32_t, Snapshot> kept;

// Only dirty snapshots use this field, and PostgreSQL copies it along with a snapshot. So a STABLE function's
// queries find the id of the statement that called it, and every new snapshot starts without one.
uint32_t identify(Snapshot snapshot) {
  static uint32_t last_id = 0;
  while (snapshot->speculativeToken == 0) snapshot->speculativeToken = ++last_id;
  return snapshot->speculativeToken;
}

template <class F>
void forget_kept(F doomed) {
  std::erase_if(kept, [&](const auto& entry) {
    if (!doomed(entry.first)) return false;
    UnregisterSnapshotFromOwner(entry.second, TopTransactionResourceOwner);
    return true;
  });
}

Snapshot snapshot_for(const SnapshotRef& reference, Snapshot own) {
  if (reference.reading == Reading::kSole) return own != nullptr ? own : call(GetLatestSnapshot);
  if (reference.reading == Reading::kShared) {
    if (const auto found = kept.find(reference.id); found != kept.end()) return found->second;
    if (own != nullptr) return own;
  }
  forget_kept([&](uint32_t id) { return id == reference.id || std::ranges::count(reference.in_use, id) == 0; });
  stay_in_transaction();
  return kept[reference.id] =
             call([] { return RegisterSnapshotOnOwner(GetLatestSnapshot(), TopTransactionResourceOwner); });
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) forget_kept([](uint32_t) { return true; });
  if (event == XACT_EVENT_ABORT) kept.clear();
}

}  // namespace

StatementSnapshot::StatementSnapshot(Snapshot own) : own_(own), id_(identify(own)) {
  check_isolation_level();
  ids_in_use.push_back(id_);
}

StatementSnapshot::~StatementSnapshot() { ids_in_use.erase(std::ranges::find(ids_in_use, id_)); }

SnapshotRef StatementSnapshot::reference(Reading reading) const {
  if (reading == Reading::kSole) return {id_, own_->curcid, reading, {}};
  return {id_, own_->curcid, reading, ids_in_use};
}

Snapshot register_snapshot(const SnapshotRef& reference, Snapshot own) {
  Snapshot base = snapshot_for(reference, own);
  return call([&] {
    if (base == own) return RegisterSnapshot(own);
    PushCopiedSnapshot(base);
    Snapshot copy = RegisterSnapshot(GetActiveSnapshot());
    PopActiveSnapshot();
    copy->curcid = reference.command;
    return copy;
  });
}

void check_isolation_level() {
  if (IsolationUsesXactSnapshot()) {
    throw unsupported(IsolationIsSerializable() ? "SERIALIZABLE" : "REPEATABLE READ").hint("Use READ COMMITTED.");
  }
}

void install_snapshots() { RegisterXactCallback(on_transaction_event, nullptr); }

}  // namespace spindle::pg
