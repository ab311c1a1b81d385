#include "pg/routines/statement.hpp"

#include "pg/base/handles.hpp"
#include "pg/compat.hpp"
#include "pg/remote/link.hpp"

extern "C" {
#include "libpq/libpq.h"
#include "tcop/pquery.h"
}

namespace spindle::pg {
namespace {

bool last_call_is_clients = false;

bool only_returns(const Plan* plan, const Node* expression) {
  if (plan->qual != NIL || plan->lefttree != nullptr) return false;
  if (IsA(plan, Result)) {
    return list_length(plan->targetlist) == 1 &&
           as_node(linitial_node(TargetEntry, plan->targetlist)->expr) == expression;
  }
  if (!IsA(plan, FunctionScan)) return false;
  for (const TargetEntry* column : each<TargetEntry>(plan->targetlist)) {
    if (!IsA(column->expr, Var)) return false;
  }
  const List* functions = reinterpret_cast<const FunctionScan*>(plan)->functions;
  return list_length(functions) == 1 && linitial_node(RangeTblFunction, functions)->funcexpr == expression;
}

// In the extended protocol, more statements may join the transaction until the client sends Sync.
bool sync_comes_next() {
  constexpr int kSync = 'S';
  return compat::client_input_is_buffered() && call([] {
           pq_startmsgread();
           const int type = pq_peekbyte();
           pq_endmsgread();
           return type == kSync;
         });
}

}  // namespace

void note_call_statement(bool from_client) { last_call_is_clients = from_client; }

bool is_whole_statement(FunctionCallInfo fcinfo) {
  // A cursor may be read long after its statement began.
  if (ActivePortal == nullptr || (ActivePortal->visible && ActivePortal->name[0] != '\0')) return false;
  if (NODE_AS(CallContext, fcinfo->context) != nullptr) return last_call_is_clients;
  if (ActivePortal->queryDesc == nullptr) return false;
  const PlannedStmt* statement = ActivePortal->queryDesc->plannedstmt;
  return statement->subplans == NIL && only_returns(statement->planTree, fcinfo->flinfo->fn_expr);
}

bool is_whole_transaction(FunctionCallInfo fcinfo) {
  if (IsTransactionBlock() || IsSubTransaction() || (MyXactFlags & XACT_FLAGS_PIPELINING) != 0 ||
      GetTopTransactionIdIfAny() != InvalidTransactionId ||
      std::ranges::any_of(Link::in_use(), &Link::in_transaction)) {
    return false;
  }
  // Of the portals without a name, only the simple protocol's is hidden.
  return is_whole_statement(fcinfo) && ActivePortal->name[0] == '\0' && (!ActivePortal->visible || sync_comes_next());
}

}  // namespace spindle::pg
