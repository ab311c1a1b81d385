#include "pg/txn/targets.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/confinement.hpp"
#include "pg/remote/silence.hpp"

namespace spindle::pg {
namespace {

const Service kHoldInPlace{"snapshot.hold_in_place", [](core::Reader& request, core::Writer& /*reply*/) {
                             for (const auto& table : request.get<std::vector<RelationName>>()) {
                               lock_placement(table.resolve(RowShareLock), ShareLock);
                             }
                           }};

// By the locks in its range table, where a rule's action also has the target of the statement that follows it. A
// writable CTE may pick its targets from any table by ctid.
std::vector<RelationName> spread_targets(const PlannedStmt* statement) {
  const int only_inserted = statement->commandType == CMD_INSERT ? llast_int(statement->resultRelations) : 0;
  std::vector<RelationName> tables;
  for (int position = 0; const RangeTblEntry* range : each<RangeTblEntry>(statement->rtable)) {
    const bool is_target = ++position != only_inserted && range->rellockmode > AccessShareLock;
    if (range->rtekind != RTE_RELATION || !(is_target || statement->hasModifyingCTE)) continue;
    if (storage_of(range->relid) == Storage::kSpread) tables.push_back(RelationName::of(range->relid));
  }
  return tables;
}

}  // namespace

void hold_targets_in_place(const PlannedStmt* statement) {
  const std::vector<RelationName> tables = spread_targets(statement);
  if (tables.empty() || settings.local_only) return;
  const std::vector<NodeId> nodes = is_confined() ? std::vector{this_node()} : storing_nodes();
  poll(kHoldInPlace, nodes, core::encode(tables), Stay::kYes);
}

}  // namespace spindle::pg
