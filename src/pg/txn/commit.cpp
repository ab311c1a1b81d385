#include "pg/txn/commit.hpp"

#include "core/commit/coordinator.hpp"
#include "pg/base/faults.hpp"
#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/history/ledger.hpp"
#include "pg/remote/link.hpp"
#include "pg/txn/decisions.hpp"
#include "pg/txn/prepared.hpp"

extern "C" {
#include "storage/ipc.h"
}

namespace spindle::pg {
namespace {

using core::Coordinator;
using protocol::Verb;

Coordinator coordinator;

void commit_alone(Link& writer) {
  // A cancel could no longer stop the commit, only hide its outcome.
  const Scoped no_cancel{QueryCancelHoldoffCount, 1};
  try {
    writer.command(Verb::kCommit, core::encode(read_clock()))->result();
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
    throw unknown_outcome(error);
  }
  QueryCancelPending = false;
}

// Performs the coordinator's actions, and tells it what came of them.
class Performer {
 public:
  // Who ends the transaction once its participants have prepared.
  enum class Decider : uint8_t { kOrigin, kClient };

  explicit Performer(Decider decider) : decider_(decider) {}

  void feed(const Coordinator::Event& event) {
    for (const auto& action : coordinator.step(event)) {
      std::visit([this](const auto& which) { this->perform(which); }, action);
    }
  }

  void collect_votes() {
    for (const auto& [link, vote] : sent_) {
      vote->result();
      feed(Coordinator::Prepared{link->node()});
    }
  }

  void await_answers() noexcept {
    for (const auto& [link, exchange] : sent_) {
      try {
        link->wait_for(*exchange);
      } catch (...) {
        link->disconnect(Error::current());
      }
    }
  }

 private:
  static void perform(const Coordinator::StampLocalCommit& /*stamp*/) { stamp_commit(Extent::kLocal); }

  static void perform(const Coordinator::CommitAlone& commit) { commit_alone(Link::to(commit.node)); }

  void perform(const Coordinator::SendPrepare& prepare) {
    if (!id_) id_ = current_global_id();
    send(Link::to(prepare.node), Verb::kPrepare, core::encode(id_->to_string(), decider_ == Decider::kClient));
  }

  void perform(const Coordinator::WriteDecision& decision) {
    if (decider_ == Decider::kClient) return record_decision(id_.value(), decision.participants, 0);
    fault_point("origin.before_decision");
    const Timestamp time = stamp_commit(Extent::kDistributed);
    record_decision(id_.value(), decision.participants, time);
    feed(Coordinator::DecisionWritten{time});
  }

  void perform(const Coordinator::SendFinish& finish) {
    tell(finish.node, finish.commit_time.has_value(), [&](Link& link) {
      if (finish.commit_time) fault_point("origin.after_decision");
      send(link, Verb::kFinishPrepared, core::encode(finish.commit_time));
    });
  }

  void perform(const Coordinator::Dismiss& dismiss) {
    tell(dismiss.node, dismiss.committed, [&](Link& link) {
      if (link.in_transaction()) dismiss.committed ? link.release() : send(link, Verb::kAbort, {});
    });
  }

  void send(Link& link, Verb verb, std::string_view argument) {
    sent_.emplace_back(&link, link.command(verb, argument));
  }

  // Raising is out of the question by now. A participant that cannot be told is disconnected: that rolls back what
  // it has not prepared, and recovery finishes what it has.
  static void tell(NodeId node, bool committed, const auto& message) noexcept {
    Link& link = Link::to(node);
    if (!committed) link.abandon_requests(1);
    try {
      message(link);
    } catch (...) {
      link.disconnect(Error::current());
    }
  }

  Decider decider_;
  std::optional<core::GlobalId> id_;
  std::vector<std::pair<Link*, std::shared_ptr<Exchange>>> sent_;
};

using Decider = Performer::Decider;

std::vector<NodeId> finished_writers() {
  std::vector<NodeId> writers;
  for (Link* link : Link::in_use()) {
    link->finish_requests();
    if (link->wrote()) writers.push_back(link->node());
  }
  return writers;
}

void before_commit() {
  Performer performer{Decider::kOrigin};
  performer.feed(Coordinator::CommitRequested{finished_writers(), GetTopTransactionIdIfAny() != InvalidTransactionId});
  performer.collect_votes();
}

void before_prepare() {
  if (settings.participant) return stamp_prepare();
  std::vector<NodeId> writers = finished_writers();
  if (writers.empty()) return;
  Performer performer{Decider::kClient};
  performer.feed(Coordinator::CommitRequested{std::move(writers), true});
  performer.collect_votes();
}

void conclude(bool committed, Decider decider = Decider::kOrigin) noexcept {
  Performer performer{decider};
  try {
    Coordinator::Ended end{committed, {}, decider == Decider::kClient};
    for (const Link* link : Link::in_use()) end.participants.push_back(link->node());
    performer.feed(std::move(end));
  } catch (...) {  // Out of memory, before anyone was told.
    coordinator = {};
    for (Link* link : Link::in_use()) link->disconnect(Error::current());
  }
  performer.await_answers();
  Link::end_transaction();
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  switch (event) {
    case XACT_EVENT_PRE_COMMIT:
      return entry(before_commit);
    case XACT_EVENT_PRE_PREPARE:
      return entry(before_prepare);
    case XACT_EVENT_COMMIT:
      end_flight(true);
      return conclude(true);
    case XACT_EVENT_PREPARE:
      leave_prepared();
      return conclude(true, Decider::kClient);
    case XACT_EVENT_ABORT:
      end_flight(false);
      // A backend that exits closes its connections, which says the same.
      return proc_exit_inprogress ? Link::end_transaction() : conclude(false);
    default:
      return;
  }
}

void on_savepoint_event(SubXactEvent event, SubTransactionId /*id*/, SubTransactionId /*parent*/, void* /*unused*/) {
  for (Link* link : Link::in_use()) {
    if (event == SUBXACT_EVENT_COMMIT_SUB) link->savepoint_released(GetCurrentTransactionNestLevel());
    if (event == SUBXACT_EVENT_ABORT_SUB && !proc_exit_inprogress) {
      link->savepoint_rolled_back(GetCurrentTransactionNestLevel());
    }
  }
}

}  // namespace

void install_commit_protocol() {
  install_prepared_transactions();
  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterSubXactCallback(on_savepoint_event, nullptr);
}

}  // namespace spindle::pg
