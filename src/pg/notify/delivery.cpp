#include "pg/notify/delivery.hpp"

#include "pg/advisory/home.hpp"
#include "pg/base/handles.hpp"
#include "pg/remote/link.hpp"
#include "pg/remote/silence.hpp"
#include "pg/workers/job.hpp"

extern "C" {
#include "commands/async.h"
#include "storage/ipc.h"
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

constexpr AdvisoryLock kTurn{AdvisoryLock::Space::kNotifications};

void repeat(core::Reader& request, core::Writer& /*reply*/) {
  const Scoped no_timeout{LockTimeout, 0};
  in_transaction([&] {
    for (const Notification& notification : request.get<std::vector<Notification>>()) {
      call([&] { Async_Notify(notification.channel.c_str(), notification.payload.c_str()); });
    }
  });
}

const Service kRepeat{"notify.repeat", repeat};

template <class F>
void unless_unreachable(F work) {
  try {
    work();
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
  }
}

// The transaction has committed, so a failure can only be told.
template <class F>
void with_warning(F work) {
  try {
    unless_unreachable(work);
  } catch (const Error& error) {
    Error{error.sqlstate(), "a node has missed the notifications"}.detail(error.what()).report(WARNING);
  }
}

}  // namespace

Delivery::Delivery(const std::vector<Notification>& notifications) : request_(core::encode(notifications)) {}

void Delivery::take_turn() {
  for (const NodeId node : all_nodes()) {
    if (node == origin_ || is_silent(node)) continue;
    unless_unreachable([&] {
      if (Link& link = Link::to(node); !link.connected()) link.connect();
      nodes_.push_back(node);
    });
  }
  const NodeId home = advisory_home();
  if (home != origin_ && std::ranges::count(nodes_, home) == 0) return;
  turn_from_ = home;
  unless_unreachable([=] { request_lock(home, {kTurn}); });
}

void Delivery::send() const {
  std::vector<Reply> replies;
  for (const NodeId node : nodes_) {
    if (Link::to(node).connected()) with_warning([&] { replies.push_back(kRepeat.send_aside(node, request_)); });
  }
  for (const Reply& reply : replies) with_warning([&] { reply.wait(); });
}

void Delivery::finish(bool committed) const {
  if (proc_exit_inprogress) return;
  if (committed) send();
  if (turn_from_) turn_from_ == origin_ ? release_here({kTurn}) : release_at(*turn_from_, {kTurn});
}

}  // namespace spindle::pg
