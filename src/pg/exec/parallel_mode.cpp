#include "pg/exec/parallel_mode.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/serializable/tracking.hpp"
#include "pg/txn/stable_functions.hpp"

namespace spindle::pg {
namespace {

ExecutorStart_hook_type next_start = nullptr;

bool needs_functions_here(const PlannedStmt* statement) {
  if (IsolationIsSerializable() && is_tracking()) return true;
  return !settings.local_only && is_scalable_database() && calls_querying_function(statement) &&
         std::ranges::any_of(scalable_tables(), [](Oid relid) { return storage_of(relid) == Storage::kSpread; });
}

// Not in the planner: a cached plan outlives the split of a table that only its functions read.
void on_start(QueryDesc* query, int flags) {
  const PlannedStmt* planned = query->plannedstmt;
  if (planned->parallelModeNeeded && planned->invalItems != NIL &&
      entry([=] { return needs_functions_here(planned); })) {
    query->plannedstmt = static_cast<PlannedStmt*>(palloc(sizeof(PlannedStmt)));
    *query->plannedstmt = *planned;
    query->plannedstmt->parallelModeNeeded = false;
  }
  (next_start != nullptr ? next_start : standard_ExecutorStart)(query, flags);
}

}  // namespace

void install_parallel_mode() { next_start = std::exchange(ExecutorStart_hook, on_start); }

}  // namespace spindle::pg
