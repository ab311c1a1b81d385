#include "pg/txn/commit.hpp"

#include "pg/base/faults.hpp"
#include "pg/base/handles.hpp"
#include "pg/base/settings.hpp"
#include "pg/history/ledger.hpp"
#include "pg/remote/link.hpp"
#include "pg/txn/decisions.hpp"

extern "C" {
#include "storage/ipc.h"
}

namespace spindle::pg {
namespace {

using protocol::Verb;

std::vector<Link*> asked_to_prepare;
Timestamp commit_time = 0;

void commit_alone(Link& writer) {
  // A cancel could no longer stop the commit, only hide its outcome.
  const Scoped no_cancel{QueryCancelHoldoffCount, 1};
  try {
    writer.command(Verb::kCommit, core::encode(read_clock()))->result();
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE) throw;
    throw Error{ERRCODE_TRANSACTION_RESOLUTION_UNKNOWN, "the outcome of the commit is unknown"}.detail(
        fmt::format("While it committed, {}.", error.what()));
  }
  QueryCancelPending = false;
}

void prepare(const std::vector<Link*>& writers) {
  const core::GlobalId id = current_global_id();
  const std::string gid = id.to_string();
  std::vector<NodeId> nodes;
  std::vector<std::shared_ptr<Exchange>> votes;
  for (Link* writer : writers) {
    asked_to_prepare.push_back(writer);
    nodes.push_back(writer->node());
    votes.push_back(writer->command(Verb::kPrepare, gid));
  }
  for (const auto& vote : votes) vote->result();
  fault_point("origin.before_decision");
  commit_time = stamp_commit(Extent::kDistributed);  // The votes brought the participants' clocks.
  record_decision(id, nodes, commit_time);
}

std::vector<Link*> finished_writers() {
  std::vector<Link*> writers;
  for (Link* link : Link::in_use()) {
    link->finish_requests();
    if (link->wrote()) writers.push_back(link);
  }
  return writers;
}

void before_commit() {
  const auto writers = finished_writers();
  if (writers.size() == 1 && GetTopTransactionIdIfAny() == InvalidTransactionId) {
    commit_alone(*writers.front());
  } else if (!writers.empty()) {
    prepare(writers);
  } else if (GetTopTransactionIdIfAny() != InvalidTransactionId) {
    stamp_commit(Extent::kLocal);
  }
}

void before_prepare() {
  if (!finished_writers().empty()) throw unsupported("PREPARE TRANSACTION after a write");
  if (settings.participant) stamp_prepare();
}

// Raising is out of the question by now. A participant that cannot be told is disconnected: that rolls back what it
// has not prepared, and recovery finishes what it has.
void conclude(bool committed) noexcept {
  std::vector<std::pair<Link*, std::shared_ptr<Exchange>>> told;
  for (Link* link : Link::in_use()) {
    if (!committed) link->abandon_requests(1);
    try {
      if (std::ranges::count(asked_to_prepare, link) > 0) {
        if (committed) fault_point("origin.after_decision");
        const auto outcome = committed ? std::optional{commit_time} : std::nullopt;
        told.emplace_back(link, link->command(Verb::kFinishPrepared, core::encode(outcome)));
      } else if (link->in_transaction() && committed) {
        link->release();
      } else if (link->in_transaction()) {
        told.emplace_back(link, link->command(Verb::kAbort));
      }
    } catch (...) {
      link->disconnect(Error::current());
    }
  }
  for (const auto& [link, exchange] : told) {
    try {
      link->wait_for(*exchange);
    } catch (...) {
      link->disconnect(Error::current());
    }
  }
  asked_to_prepare.clear();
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
      return conclude(true);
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
  RegisterXactCallback(on_transaction_event, nullptr);
  RegisterSubXactCallback(on_savepoint_event, nullptr);
}

}  // namespace spindle::pg
