#include "pg/serializable/skipped_inserts.hpp"

#include "pg/base/handles.hpp"
#include "pg/serializable/tracking.hpp"

extern "C" {
#include "parser/parsetree.h"
}

namespace spindle::pg {
namespace {

// Empty unless the plan says.
std::optional<uint64_t> rows_offered(const Plan* source) {
  if (IsA(source, ValuesScan)) return list_length(reinterpret_cast<const ValuesScan*>(source)->values_lists);
  if (IsA(source, Result) && source->lefttree == nullptr) return 1;
  return std::nullopt;
}

void note_if_skipping(const Plan* plan, const PlannedStmt* statement) {
  if (plan == nullptr || !IsA(plan, ModifyTable)) return;
  const auto* insert = reinterpret_cast<const ModifyTable*>(plan);
  if (insert->onConflictAction != ONCONFLICT_NOTHING) return;
  note_full_read(rt_fetch(linitial_int(insert->resultRelations), statement->rtable)->relid);
}

}  // namespace

void note_skipped_inserts(const QueryDesc* query) {
  const PlannedStmt* statement = query->plannedstmt;
  const Plan* top = statement->planTree;
  if (IsA(top, ModifyTable) && rows_offered(top->lefttree) != query->estate->es_processed) {
    note_if_skipping(top, statement);
  }
  for (const Plan* subplan : each<Plan>(statement->subplans)) note_if_skipping(subplan, statement);
}

}  // namespace spindle::pg
