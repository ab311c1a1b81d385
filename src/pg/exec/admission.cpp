#include "pg/exec/admission.hpp"

#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"

namespace spindle::pg {

Admission admit(const AdmissionRequest& request, Snapshot own) {
  const bool writes = request.access != Access::kRead;
  std::vector<Oid> tables;
  // Before the snapshot, so that a writer who waited for a move sees its outcome.
  for (const Claim& claim : request.claims) {
    tables.push_back(claim.table.resolve(writes ? RowExclusiveLock : AccessShareLock));
    if (writes) lock_placement(tables.back(), ShareLock);
  }
  Snapshot snapshot = register_snapshot(request.snapshot, own);
  const NodeId self = this_node();
  for (uint32_t i = 0; i < tables.size(); ++i) {
    const auto& stamp = request.claims[i].stamp;
    if (!stamp) continue;
    // A writer must also be right about the present: rows that its snapshot sees here may have left.
    LayoutPtr layout = writes ? recorded_layout(tables[i]) : nullptr;
    if (!layout || layout->placement().stamp_of(self) == *stamp) layout = recorded_layout(tables[i], snapshot);
    if (layout->placement().stamp_of(self) != *stamp) {
      UnregisterSnapshot(snapshot);
      return {nullptr, Correction{i, layout->placement()}};
    }
  }
  return {snapshot, std::nullopt};
}

}  // namespace spindle::pg
