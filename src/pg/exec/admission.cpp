#include "pg/exec/admission.hpp"

#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

LayoutPtr layout_under(const SnapshotRef& reference, Oid relid) {
  Snapshot snapshot = register_snapshot(reference, std::span{&relid, 1});
  LayoutPtr layout = recorded_layout(relid, snapshot);
  UnregisterSnapshot(snapshot);
  return layout;
}

const Service kReadPlacementUnder{"placement.read_under", [](core::Reader& request, core::Writer& reply) {
                                    const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                                    reply.put(layout_under(request.get<SnapshotRef>(), relid)->placement());
                                  }};

}  // namespace

void Admission::release() const {
  UnregisterSnapshot(snapshot);
  UnregisterSnapshot(crosscheck);
}

Admission admit(const AdmissionRequest& request, Snapshot own) {
  const bool writes = request.access != Access::kRead;
  std::vector<Oid> tables;
  // Before the snapshot, so that a writer who waited for a move sees its outcome.
  for (const Claim& claim : request.claims) {
    tables.push_back(claim.table.resolve(writes ? RowExclusiveLock : AccessShareLock));
    if (writes) lock_placement(tables.back(), ShareLock);
  }
  Snapshot snapshot =
      own != nullptr ? call([=] { return RegisterSnapshot(own); }) : register_snapshot(request.snapshot, tables);
  const bool needs_present = core::needs_present_placement(request.snapshot.reading, writes);
  const NodeId self = this_node();
  for (uint32_t i = 0; i < tables.size(); ++i) {
    const auto& stamp = request.claims[i].stamp;
    if (!stamp) continue;
    LayoutPtr layout = needs_present ? recorded_layout(tables[i]) : nullptr;
    if (!layout || layout->placement().stamp_of(self) == *stamp) layout = recorded_layout(tables[i], snapshot);
    if (layout->placement().stamp_of(self) != *stamp) {
      UnregisterSnapshot(snapshot);
      return {.correction = Correction{i, layout->placement()}};
    }
  }
  Snapshot crosscheck = request.crosscheck ? register_snapshot(*request.crosscheck, tables) : InvalidSnapshot;
  const bool rewound = own == nullptr && request.snapshot.reading != Reading::kSole;
  return {snapshot, crosscheck, request.snapshot.repeatable, rewound, std::nullopt};
}

core::Placement placement_under(const SnapshotRef& snapshot, const TableUse& table) {
  const NodeId home = layout_under(snapshot, table.relid)->placement().home;
  return core::decode<core::Placement>(kReadPlacementUnder.call(home, core::encode(table.name, snapshot), Stay::kNo));
}

}  // namespace spindle::pg
