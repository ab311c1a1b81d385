#include "pg/write/current_row.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/remote/service.hpp"
#include "pg/remote/unreachable.hpp"
#include "pg/rows/forwarding.hpp"
#include "pg/txn/snapshots.hpp"

namespace spindle::pg {
namespace {

struct Latest {
  RowPlace place;
  bool visible = false;
  std::optional<Forward> forward;

  static auto fields(auto& self) { return std::tie(self.place, self.visible, self.forward); }
};

Latest latest_version(Relation table, ItemPointerData tid, Snapshot snapshot) {
  const TableAmRoutine& heap = *GetHeapamTableAmRoutine();
  const bool visible = call([&] {
    TableScanDesc scan = table_beginscan_tid(table, snapshot);
    TupleTableSlot* row = table_slot_create(table, nullptr);
    heap.tuple_get_latest_tid(scan, &tid);
    const bool found = heap.tuple_fetch_row_version(table, &tid, snapshot, row);
    // The last version of all, to learn what became of it.
    if (!found) {
      scan->rs_snapshot = SnapshotAny;
      heap.tuple_get_latest_tid(scan, &tid);
    }
    ExecDropSingleTupleTableSlot(row);
    table_endscan(scan);
    return found;
  });
  Latest latest{RowPlace::of(this_node(), tid), visible};
  const auto departure = visible ? std::nullopt : departure_of(table, tid);
  if (departure && !departure->forward && !departure->by_us) {
    throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE, "the cursor's row has been moved"}.hint(
        "Declare the cursor FOR UPDATE.");
  }
  if (departure) latest.forward = departure->forward;
  return latest;
}

// RelationName, SnapshotRef, and a Forward whose xmin is invalid for the cursor's own version -> Latest.
const Service kFindLatest{"row.latest", [](core::Reader& request, core::Writer& reply) {
                            const OpenRelation table{request.get<RelationName>().resolve(RowExclusiveLock), NoLock};
                            const auto reference = request.get<SnapshotRef>();
                            const auto from = request.get<Forward>();
                            lock_placement(RelationGetRelid(table.get()), ShareLock);
                            if (from.xmin != InvalidTransactionId) await_arrival(table.get(), from);
                            Snapshot snapshot = register_snapshot(reference, {});
                            reply.put(latest_version(table.get(), from.place.tid(), snapshot));
                            UnregisterSnapshot(snapshot);
                          }};

struct {
  Oid relid = InvalidOid;
  ItemPointerData tid{};
} found;

}  // namespace

void find_current_version(Relation table, ItemPointer tid, Snapshot snapshot) {
  const Oid relid = RelationGetRelid(table);
  Latest latest{.forward = Forward{place_of(tid)}};
  while (latest.forward) {
    const Forward from = *latest.forward;
    latest = core::decode<Latest>(reach(from.place.node, relid, [&] {
      return kFindLatest.call(from.place.node, core::encode(RelationName::of(relid), SnapshotRef::of(snapshot), from));
    }));
  }
  *tid = latest.place.tid_here();
  found = {latest.visible ? relid : InvalidOid, *tid};
}

bool take_current_version(Relation table, const ItemPointerData& tid) {
  return std::exchange(found.relid, InvalidOid) == RelationGetRelid(table) && same_tid(found.tid, tid);
}

}  // namespace spindle::pg
