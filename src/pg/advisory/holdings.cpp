#include "pg/advisory/holdings.hpp"

#include <map>

#include "pg/base/handles.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/remote/link.hpp"
#include "pg/remote/service.hpp"
#include "pg/workers/process.hpp"

extern "C" {
#include "storage/ipc.h"
#include "tcop/utility.h"
#include "utils/inval.h"
#include "utils/resowner.h"
}

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;

ProcessUtility_hook_type next_utility = nullptr;

struct Holding {
  bool for_session = false;
  SubTransactionId last_savepoint = InvalidSubTransactionId;  // In which it was taken at transaction level.
};

// What this session has, or may have, at a home that is another node.
struct Holdings {
  NodeId home{};
  uint64_t participant = 0;  // The serial of the backend that holds them; 0 until it has granted one.
  std::map<AdvisoryLock, Holding> locks;
  // This transaction's requests, in order: these are the locks that its end or a rollback may let go.
  std::vector<std::pair<SubTransactionId, AdvisoryLock>> requests;
};
auto& holdings = *new Holdings;

// Gives up at the home those that are no longer held here.
void follow_releases(std::vector<AdvisoryLock> locks) {
  std::erase_if(locks, [](const AdvisoryLock& lock) { return lock.is_held() || holdings.locks.erase(lock) == 0; });
  if (!locks.empty()) release_at(holdings.home, locks);
  if (holdings.locks.empty()) holdings.participant = 0;
}

void follow_all_releases() {
  std::vector<AdvisoryLock> locks;
  for (const auto& [lock, holding] : holdings.locks) locks.push_back(lock);
  follow_releases(std::move(locks));
}

// On one server a session cannot outlive its locks, and so has no way to learn that others may hold them by now.
void check_still_held() {
  if (holdings.participant == 0 || Link::to(holdings.home).participant_serial() == holdings.participant) return;
  Error lost = Error{ERRCODE_CONNECTION_FAILURE, "the advisory locks of this session were lost"}.detail(
      "The connection to the node that granted them has ended.");
  if (std::ranges::any_of(holdings.locks, [](const auto& entry) { return entry.second.for_session; })) {
    lost.report(FATAL);
  }
  throw Error{std::move(lost)};
}

Grant take_at_home_then_here(NodeId home, const LockRequest& request) {
  const AdvisoryLock& lock = request.lock;
  if (holdings.locks.try_emplace(lock).second) {
    holdings.home = home;
    if (const Grant grant = request_lock(home, request); grant != Grant::kGranted) {
      holdings.locks.erase(lock);
      return grant;
    }
    if (holdings.participant == 0) holdings.participant = Link::to(home).participant_serial();
    if (holdings.participant == 0) throw unreachable(node_entry(home).name, "the server closed the connection");
    check_still_held();
  }
  if (take_here(request)) return Grant::kGranted;
  // Only a session that has lost its locks, and does not know it yet, can be in the way here.
  follow_releases({lock});
  return Grant::kBusy;
}

Grant request_from(NodeId home, const LockRequest& request) {
  const SubTransactionId savepoint = GetCurrentSubTransactionId();
  // Listed beforehand, since a cancel can cross the grant.
  holdings.requests.emplace_back(savepoint, request.lock);
  const Grant grant = take_at_home_then_here(home, request);
  bool stays_listed = false;
  if (grant == Grant::kGranted) {
    Holding& holding = holdings.locks.at(request.lock);
    holding.for_session = holding.for_session || request.for_session;
    stays_listed = !request.for_session && std::exchange(holding.last_savepoint, savepoint) != savepoint;
  }
  if (!stays_listed) holdings.requests.pop_back();
  return grant;
}

void after_rollback_to(SubTransactionId savepoint) {
  auto& requests = holdings.requests;
  auto first = requests.end();
  while (first != requests.begin() && std::prev(first)->first >= savepoint) --first;
  std::vector<AdvisoryLock> locks;
  for (auto request = first; request != requests.end(); ++request) locks.push_back(request->second);
  follow_releases(std::move(locks));
  const auto is_gone = [](const auto& request) { return !holdings.locks.contains(request.second); };
  requests.erase(std::remove_if(first, requests.end(), is_gone), requests.end());
}

void after_transaction() {
  after_rollback_to(InvalidSubTransactionId);
  for (const auto& request : std::exchange(holdings.requests, {})) {
    holdings.locks.at(request.second).last_savepoint = InvalidSubTransactionId;
  }
}

// By now every participant has committed, so the next holder sees what this one wrote.
void on_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void* /*unused*/) {
  if (phase != RESOURCE_RELEASE_AFTER_LOCKS || holdings.requests.empty() || proc_exit_inprogress) return;
  if (is_top_level) return entry(after_transaction);
  if (!is_commit) entry([] { after_rollback_to(GetCurrentSubTransactionId()); });
}

void before_prepare() {
  if (holdings.requests.empty()) return;
  throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "cannot PREPARE a transaction that holds another node's advisory lock"}
      .hint(fmt::format("Run it at node \"{}\".", node_entry(holdings.home).name));
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (holdings.locks.empty()) return;
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) entry(check_still_held);
  if (event == XACT_EVENT_PRE_PREPARE) entry(before_prepare);
}

template <class... Arguments>
void on_utility(PlannedStmt* planned, Arguments... arguments) {
  const bool discards = IsA(planned->utilityStmt, DiscardStmt);
  next_utility(planned, arguments...);
  if (discards) entry(follow_all_releases);
}

void check_is_origin() {
  if (is_visitor()) throw beyond_confinement("use advisory locks");
  if (!is_participant()) return;
  throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "work sent to a node cannot use advisory locks"};
}

}  // namespace

bool take_advisory_lock(const LockRequest& request) {
  check_is_origin();
  check_still_held();
  // The home's departure commits at one site after another.
  constexpr int kMostAttempts = 500;
  for (int attempt = 0; attempt < kMostAttempts; ++attempt) {
    if (!is_scalable_database()) return take_here(request);
    const NodeId home = holdings.locks.empty() ? advisory_home() : holdings.home;
    const Grant grant = home == this_node() ? request_lock(home, request) : request_from(home, request);
    if (grant != Grant::kNotTheHome) return grant == Grant::kGranted;
    rest(10ms);
    call(AcceptInvalidationMessages);
  }
  throw Error{ERRCODE_CONNECTION_FAILURE, "the nodes disagree on which of them grants advisory locks"}.hint(
      "Try again once the change of membership has ended.");
}

bool release_advisory_lock(const AdvisoryLock& lock) {
  check_is_origin();
  check_still_held();
  const LOCKTAG tag = lock.tag();
  const bool released = call([&] { return LockRelease(&tag, lock.mode(), true); });
  follow_releases({lock});
  return released;
}

void release_all_advisory_locks() {
  check_is_origin();
  check_still_held();
  call([] { LockReleaseSession(USER_LOCKMETHOD); });
  follow_all_releases();
}

void install_advisory_locks() {
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = on_utility;
  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterResourceReleaseCallback(on_release, nullptr);
}

}  // namespace spindle::pg
