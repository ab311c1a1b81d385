#include "pg/txn/prepared.hpp"

#include "pg/base/faults.hpp"
#include "pg/base/handles.hpp"
#include "pg/history/ledger.hpp"
#include "pg/remote/link.hpp"
#include "pg/remote/service.hpp"
#include "pg/txn/decisions.hpp"
#include "pg/workers/job.hpp"

extern "C" {
#include "storage/procarray.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

ProcessUtility_hook_type next_utility = nullptr;

const Service kUnpark{"prepared.unpark", [](core::Reader& request, core::Writer& /*reply*/) {
                        unpark(prepared_xid(request.get<std::string>()));
                      }};

const Service kFinish{"prepared.finish", [](core::Reader& request, core::Writer& /*reply*/) {
                        const auto gid = request.get<std::string>();
                        const auto commit_time = request.get<std::optional<Timestamp>>();
                        in_transaction([&] { finish_prepared(gid, prepared_xid(gid), commit_time); });
                      }};

// InvalidTransactionId if PostgreSQL is about to refuse the statement.
TransactionId lock_prepared(const char* gid) {
  const std::string owner = call([] { return superuser() ? "" : GetUserNameFromId(GetUserId(), false); });
  const TextRows found = run_sql_as_site(
      "SELECT transaction FROM pg_prepared_xacts WHERE gid = $1 AND database = current_database() AND $2 IN ('', "
      "owner)",
      {gid, owner});
  if (found.empty()) return InvalidTransactionId;
  const auto xid = static_cast<TransactionId>(std::stoul(found[0][0].value()));
  // Another session may be ending it too, and must not change the timestamp under us.
  const Oid decisions = dictionary_relation("decision");
  call([=] { LockDatabaseObject(decisions, xid, 0, ExclusiveLock); });
  return call([=] { return TransactionIdIsInProgress(xid); }) ? xid : InvalidTransactionId;
}

void connect_to(NodeId node) {
  if (Link& link = Link::to(node); !link.connected()) link.connect();
}

// The outcome is settled, and a node that misses it has its recovery.
void tell_participants(const PendingDecision& decision, std::optional<Timestamp> commit_time) {
  const Scoped no_cancel{QueryCancelHoldoffCount, 1};
  const auto if_possible = [](const auto& work) {
    try {
      work();
    } catch (const Error& error) {
      call([&] { error.report(LOG); });
    }
  };
  std::vector<Reply> replies;
  for (const NodeId node : decision.participants) {
    if_possible([&] {
      if (commit_time) fault_point("origin.after_decision");
      connect_to(node);
      replies.push_back(kFinish.send_aside(node, core::encode(decision.gid, commit_time)));
    });
  }
  for (const Reply& reply : replies) if_possible([&] { reply.wait(); });
  QueryCancelPending = false;
}

Timestamp decide_to_commit(const PendingDecision& decision, TransactionId xid) {
  // If one is down, the others stay parked.
  std::ranges::for_each(decision.participants, connect_to);
  kUnpark.call_each(decision.participants, core::encode(decision.gid), Stay::kNo);
  fault_point("origin.before_decision");
  const Timestamp time = stamp_commit_of(xid, Extent::kDistributed);
  decision.set_time(time);
  return time;
}

void end_prepared(const TransactionStmt& statement, const auto& let_postgres_end_it) {
  const bool commits = statement.kind == TRANS_STMT_COMMIT_PREPARED;
  const TransactionId xid = lock_prepared(statement.gid);
  const auto decision = xid != InvalidTransactionId ? PendingDecision::of(xid) : std::nullopt;
  std::optional<Timestamp> commit_time;
  if (commits && xid != InvalidTransactionId) {
    commit_time = decision ? decide_to_commit(*decision, xid) : stamp_commit_of(xid, Extent::kLocal);
  }
  call(let_postgres_end_it);
  if (decision) tell_participants(*decision, commit_time);
}

// Recovery would take such a transaction for a participant's.
void check_identifier(const char* gid) {
  if (!core::GlobalId::parse(gid)) return;
  throw Error{ERRCODE_RESERVED_NAME, fmt::format("transaction identifier \"{}\" is reserved", gid)};
}

template <class... Arguments>
void on_utility(PlannedStmt* planned, Arguments... arguments) {
  const auto run = [=] { next_utility(planned, arguments...); };
  const auto* statement = NODE_AS(TransactionStmt, planned->utilityStmt);
  if (statement == nullptr || statement->gid == nullptr || !entry(is_scalable_database)) return run();
  if (statement->kind == TRANS_STMT_PREPARE) {
    entry([=] { check_identifier(statement->gid); });
  } else if (!IsTransactionBlock() && (MyXactFlags & XACT_FLAGS_PIPELINING) == 0) {
    return entry([=] { end_prepared(*statement, run); });
  }
  run();
}

}  // namespace

void install_prepared_transactions() {
  next_utility = ProcessUtility_hook != nullptr ? ProcessUtility_hook : standard_ProcessUtility;
  ProcessUtility_hook = on_utility;
}

}  // namespace spindle::pg
