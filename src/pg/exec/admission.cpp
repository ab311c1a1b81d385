#include "pg/exec/admission.hpp"

#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

const Service kReadPlacementUnder{"placement.read_under", [](core::Reader& request, core::Writer& reply) {
                                    const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                                    reply.put(layout_under(request.get<SnapshotRef>(), relid)->placement());
                                  }};

}  // namespace

void Admission::release() const {
  UnregisterSnapshot(snapshot);
  UnregisterSnapshot(crosscheck);
}

Admission admit(const AdmissionRequest& request, const Reads& step_reads, Snapshot own) {
  const bool writes = request.access != Access::kRead;
  std::vector<Oid> tables;
  // Before the snapshot, so that a writer who waited for a move sees its outcome.
  for (const Claim& claim : request.claims) {
    tables.push_back(claim.table.resolve(writes ? RowExclusiveLock : AccessShareLock));
    if (!writes) continue;
    call([&] { LockRelationOid(tables.back(), RowShareLock); });  // What a cached plan with FOR UPDATE counts on.
    lock_placement(tables.back(), ShareLock);
  }
  const auto with_records = [&] {
    RowsByTable rows = step_reads.rows();
    for (const Oid relid : tables) add_record_of(relid, rows);
    return rows;
  };
  const Reads reads{with_records};
  Snapshot snapshot =
      own != nullptr ? call([=] { return RegisterSnapshot(own); }) : register_snapshot(request.snapshot, reads);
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
  Snapshot crosscheck = request.crosscheck ? register_snapshot(*request.crosscheck, reads) : InvalidSnapshot;
  const bool rewound = own == nullptr && request.snapshot.reading != Reading::kSole;
  return {snapshot, crosscheck, request.snapshot.repeatable, rewound, std::nullopt};
}

core::Placement placement_under(const SnapshotRef& snapshot, const TableUse& table) {
  const NodeId home = layout_under(snapshot, table.relid)->placement().home;
  return core::decode<core::Placement>(kReadPlacementUnder.call(home, core::encode(table.name, snapshot), Stay::kNo));
}

}  // namespace spindle::pg
