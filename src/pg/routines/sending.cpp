#include "pg/routines/sending.hpp"

#include <set>

#include "pg/base/settings.hpp"
#include "pg/catalog/images.hpp"
#include "pg/catalog/key_privileges.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/unreachable.hpp"
#include "pg/routines/invocation.hpp"
#include "pg/routines/statement.hpp"
#include "pg/routines/visit.hpp"
#include "pg/txn/statements.hpp"
#include "pg/write/writes.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "optimizer/optimizer.h"
}

namespace spindle::pg {
namespace {

auto& nodes_with_deferred_triggers = *new std::set<NodeId>;
bool committed_elsewhere = false;

bool is_volatile(FunctionCallInfo fcinfo) {
  return call([=] { return func_volatile(fcinfo->flinfo->fn_oid); }) == PROVOLATILE_VOLATILE;
}

// Makes what the routine did to its session happen to this one.
VisitReport take_report(const Reply& reply) {
  VisitReport report;
  try {
    report = core::decode<VisitReport>(reply.get());
  } catch (const Error&) {
    reply.pass_on_notices();
    throw;
  }
  if (report.committed) {
    // Until the transaction ends: a cancel would now only deny what is done.
    committed_elsewhere = true;
    HOLD_CANCEL_INTERRUPTS();
  }
  if (!report.lacked) reply.pass_on_notices();
  for (const Notification& notification : report.notifications) notify(notification);
  adopt_sequence_uses(report.sequence_uses);
  return report;
}

VisitReport visit(NodeId node, FunctionCallInfo fcinfo, std::optional<KeyClaim> claim) {
  const bool may_write = is_volatile(fcinfo) && !IsInParallelMode();
  finish_writes();
  if (transaction_moment() != nullptr) Moment::of(call(GetTransactionSnapshot))->check_reached(node);
  if (may_write) call(CommandCounterIncrement);
  const bool may_commit = may_write && is_whole_transaction(fcinfo);
  const std::string request =
      core::encode(VisitRequest{Circumstances::present(), encode_invocation(fcinfo), std::move(claim), may_commit});
  VisitReport report = take_report(may_commit ? kRunRoutine.send_to_commit(node, request)
                                              : kRunRoutine.send(node, request, may_write ? Stay::kYes : Stay::kNo));
  if (may_write) catch_up_command_counter();
  if (report.has_deferred_triggers) nodes_with_deferred_triggers.insert(node);
  return report;
}

Datum result_of(const VisitReport& report, FunctionCallInfo fcinfo) {
  return ResultShape{call_expression(fcinfo)}.read(report.result, fcinfo);
}

bool can_return_at_once(FunctionCallInfo fcinfo) {
  const auto* set = NODE_AS(ReturnSetInfo, fcinfo->resultinfo);
  return !fcinfo->flinfo->fn_retset || (set != nullptr && (set->allowedModes & SFRM_Materialize) != 0);
}

// Only the origin keeps track of what a SERIALIZABLE transaction reads.
bool can_lend_snapshot() {
  return !IsolationUsesXactSnapshot() || (!IsolationIsSerializable() && transaction_moment() != nullptr);
}

// At the node it would get a snapshot of its own.
bool shares_snapshot(FunctionCallInfo fcinfo) {
  if (is_volatile(fcinfo)) return false;
  return !is_whole_statement(fcinfo) ||
         call([=] { return contain_mutable_functions(as_node(call_expression(fcinfo)->args)); });
}

// Null if there is none.
const char* reason_to_stay(FunctionCallInfo fcinfo) {
  Oid temporary_schema = InvalidOid;
  Oid its_toast_schema = InvalidOid;
  GetTempNamespaceState(&temporary_schema, &its_toast_schema);
  if (temporary_schema != InvalidOid) return "the session has had temporary objects";
  if (!can_lend_snapshot()) return "the transaction is SERIALIZABLE";
  if (IsInParallelMode()) return "the statement runs in parallel";
  if (!can_travel(fcinfo) || !can_return_at_once(fcinfo)) return "its arguments or result cannot be sent";
  // A function that returns its rows one by one is called for each.
  if (fcinfo->flinfo->fn_retset && fcinfo->flinfo->fn_extra != nullptr) return "it has begun here";
  return shares_snapshot(fcinfo) ? "it shares the snapshot of a larger statement" : nullptr;
}

std::nullopt_t stay(FunctionCallInfo fcinfo, const char* reason) {
  call([&] {
    ereport(DEBUG1, errmsg_internal("%s runs away from its key: %s", get_func_name(fcinfo->flinfo->fn_oid), reason));
  });
  return std::nullopt;
}

// Empty if the node is down, and the image was stale.
std::optional<VisitReport> visit_key(NodeId node, Oid table, uint64_t stamp, FunctionCallInfo fcinfo) {
  try {
    return reach(node, table, [&] { return visit(node, fcinfo, KeyClaim{RelationName::of(table), stamp}); });
  } catch (const Error& error) {
    if (error.sqlstate() != ERRCODE_CONNECTION_FAILURE || !consult_home(table)) throw;
    return std::nullopt;
  }
}

void fire_deferred_triggers() {
  for (const NodeId node : std::exchange(nodes_with_deferred_triggers, {})) {
    take_report(kFireDeferredTriggers.send(node, core::encode(VisitRequest{Circumstances::present()})));
  }
}

void on_transaction_event(XactEvent event, void* /*unused*/) {
  if (event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) {
    if (!nodes_with_deferred_triggers.empty()) entry(fire_deferred_triggers);
    return;
  }
  nodes_with_deferred_triggers.clear();
  if (std::exchange(committed_elsewhere, false)) {
    QueryCancelPending = false;
    QueryCancelHoldoffCount = 0;
  }
}

}  // namespace

std::optional<Datum> run_at_key(const KeyDeclaration& declaration, FunctionCallInfo fcinfo) {
  const CallKey key{declaration, fcinfo};
  if (settings.local_only || storage_of(key.table()) != Storage::kSpread) return std::nullopt;
  if (const char* reason = reason_to_stay(fcinfo)) return stay(fcinfo, reason);
  check_usable(key.table());
  for (;;) {
    const LayoutPtr image = image_of(key.table());
    if (!may_select_key(key.table(), image->placement())) return stay(fcinfo, "its role may not read the key");
    const auto node = key.node_in(*image);
    if (!node) return stay(fcinfo, "no single node has its rows");
    if (*node == this_node()) return std::nullopt;
    const auto report = visit_key(*node, key.table(), image->placement().stamp_of(*node), fcinfo);
    if (!report) continue;
    if (report->lacked) return stay(fcinfo, fmt::format("there it cannot {}", *report->lacked).c_str());
    if (!report->correction) return result_of(*report, fcinfo);
    adjust_image(key.table(), *report->correction);
    if (report->correction->version <= image->placement().version) return stay(fcinfo, "its rows are moving");
  }
}

Datum run_at_node(NodeId other, FunctionCallInfo fcinfo) {
  if (!can_travel(fcinfo) || !can_return_at_once(fcinfo)) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "this call cannot be sent to another node"}.hint(
        "Triggers, operators, temporary objects, cursors and records without OUT parameters stay at their site.");
  }
  check_snapshot_has_time();
  if (!can_lend_snapshot()) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "a SERIALIZABLE transaction cannot send a routine to another node"}.hint(
        "Connect to that node, or use REPEATABLE READ and lock the rows that must not change.");
  }
  return result_of(visit(other, fcinfo, std::nullopt), fcinfo);
}

void install_routine_commits() { RegisterXactCallback(on_transaction_event, nullptr); }

}  // namespace spindle::pg
