#include "pg/notify/notifications.hpp"

#include <set>

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/catalog/counterparts.hpp"
#include "pg/notify/delivery.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "commands/async.h"
#include "tcop/utility.h"
#include "utils/resowner.h"
}

namespace spindle::pg {
namespace {

ProcessUtility_hook_type next_utility = nullptr;

// This transaction's, each once, in the order in which they were first sent.
class Pending {
 public:
  void add(const Notification& notification) {
    const auto [place, is_new] = distinct_.insert(notification);
    if (is_new) in_order_.emplace_back(GetCurrentSubTransactionId(), place);
  }

  void roll_back(SubTransactionId savepoint) {
    for (; !empty() && in_order_.back().first >= savepoint; in_order_.pop_back()) {
      distinct_.erase(in_order_.back().second);
    }
  }

  std::vector<Notification> take() {
    std::vector<Notification> all;
    for (const auto& entry : std::exchange(in_order_, {}))
      all.push_back(std::move(distinct_.extract(entry.second).value()));
    return all;
  }

  [[nodiscard]] bool empty() const { return in_order_.empty(); }

 private:
  std::set<Notification> distinct_;
  std::vector<std::pair<SubTransactionId, std::set<Notification>::iterator>> in_order_;
};

auto& pending = *new Pending;
auto& delivery = *new std::optional<Delivery>;

bool is_at_origin() { return !is_participant() && !is_visitor(); }

void before_commit() {
  if (is_participant()) throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "work sent to a node cannot notify from there"};
  std::vector<Notification> notifications = pending.take();
  if (!is_scalable_database() || all_nodes().size() == 1) return;
  // Queueing them here can still fail, so no participant may commit on its own.
  call(GetTopTransactionId);
  delivery.emplace(notifications).take_turn();
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (pending.empty()) return;
  if (event == XACT_EVENT_PRE_COMMIT || (event == XACT_EVENT_PRE_PREPARE && is_participant())) entry(before_commit);
  if (event == XACT_EVENT_ABORT) pending.roll_back(InvalidSubTransactionId);
}

void on_savepoint_event(SubXactEvent event, SubTransactionId savepoint, SubTransactionId /*parent*/, void* /*unused*/) {
  if (event == SUBXACT_EVENT_ABORT_SUB) pending.roll_back(savepoint);
}

// Not before: until then this transaction has the lock on this site's queue, which another site's delivery needs.
void on_release(ResourceReleasePhase phase, bool is_commit, bool is_top_level, void* /*unused*/) {
  if (!delivery || phase != RESOURCE_RELEASE_AFTER_LOCKS || !is_top_level) return;
  entry([=] { std::exchange(delivery, std::nullopt)->finish(is_commit); });
}

template <class... Arguments>
void on_utility(PlannedStmt* planned, Arguments... arguments) {
  const auto* statement = NODE_AS(NotifyStmt, planned->utilityStmt);
  if (statement == nullptr || is_at_origin()) next_utility(planned, arguments...);
  if (statement == nullptr) return;
  entry([=] { pending.add({statement->conditionname, statement->payload != nullptr ? statement->payload : ""}); });
}

}  // namespace

void notify(const Notification& notification) {
  if (is_at_origin()) {
    call([&] {
      PreventCommandDuringRecovery("NOTIFY");
      Async_Notify(notification.channel.c_str(), notification.payload.c_str());
    });
  }
  pending.add(notification);
}

std::vector<Notification> take_notifications() { return pending.take(); }

void install_notifications() {
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = on_utility;
  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterSubXactCallback(on_savepoint_event, nullptr);
  RegisterResourceReleaseCallback(on_release, nullptr);
}

SPINDLE_SQL_FUNCTION(sd_notify) {
  check_builtin_privilege(fcinfo);
  const auto argument = [=](int i) { return PG_ARGISNULL(i) ? std::string{} : text_of(PG_GETARG_DATUM(i)); };
  notify({argument(0), argument(1)});
  PG_RETURN_VOID();
}

}  // namespace spindle::pg
