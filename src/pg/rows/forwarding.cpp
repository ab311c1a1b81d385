#include "pg/rows/forwarding.hpp"

#include <array>

#include "core/base/wire.hpp"
#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"
#include "pg/compat.hpp"

extern "C" {
#include "access/heapam.h"
#include "catalog/indexing.h"
#include "storage/bufmgr.h"
#include "utils/fmgroids.h"
}

namespace spindle::pg {
namespace {

enum Column : AttrNumber { kRelid = 1, kPlace, kUpdater, kForward };

struct Version {
  TransactionId xmin = InvalidTransactionId;
  TransactionId mover = InvalidTransactionId;
  CommandId moved_in = InvalidCommandId;  // If this transaction is the mover.
};

std::optional<Version> version_at(Relation table, const ItemPointerData& tid) {
  return call([&]() -> std::optional<Version> {
    if (ItemPointerGetBlockNumber(&tid) >= RelationGetNumberOfBlocks(table)) return std::nullopt;
    HeapTupleData tuple{.t_self = tid};
    Buffer buffer = InvalidBuffer;
    if (!heap_fetch(table, SnapshotAny, &tuple, &buffer, false)) return std::nullopt;
    LockBuffer(buffer, BUFFER_LOCK_SHARE);
    HeapTupleHeader header = tuple.t_data;
    Version version{HeapTupleHeaderGetRawXmin(header)};
    if (HeapTupleHeaderIndicatesMovedPartitions(header)) version.mover = HeapTupleHeaderGetUpdateXid(header);
    if (TransactionIdIsCurrentTransactionId(version.mover)) version.moved_in = HeapTupleHeaderGetCmax(header);
    UnlockReleaseBuffer(buffer);
    return version;
  });
}

std::optional<Forward> find_forward(Oid relid, ItemPointerData place, TransactionId updater) {
  const OpenRelation entries{dictionary_relation("forward_entry"), AccessShareLock};
  const Oid index = dictionary_relation("forward_entry_place");
  std::array<ScanKeyData, 2> keys{};
  SysScanDesc scan = call([&] {
    ScanKeyInit(&keys[0], kRelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(relid));
    ScanKeyInit(&keys[1], kPlace, BTEqualStrategyNumber, F_TIDEQ, PointerGetDatum(&place));
    return systable_beginscan(entries.get(), index, true, SnapshotAny, keys.size(), keys.data());
  });
  std::optional<Forward> found;
  while (HeapTuple entry = call([=] { return systable_getnext(scan); })) {
    bool is_null = false;
    if (DatumGetTransactionId(heap_getattr(entry, kUpdater, entries->rd_att, &is_null)) != updater) continue;
    const varlena* bytes =
        call([&] { return PG_DETOAST_DATUM_PACKED(heap_getattr(entry, kForward, entries->rd_att, &is_null)); });
    found = core::decode<Forward>({VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes)});
  }
  call([=] { systable_endscan(scan); });
  return found;
}

}  // namespace

void leave_forward(Oid relid, ItemPointerData left, const Forward& to) {
  const std::string bytes = core::encode(to);
  const OpenRelation entries{dictionary_relation("forward_entry"), RowExclusiveLock};
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  call([&] {
    std::array values{ObjectIdGetDatum(relid), PointerGetDatum(&left), TransactionIdGetDatum(GetCurrentTransactionId()),
                      PointerGetDatum(cstring_to_text_with_len(bytes.data(), static_cast<int>(bytes.size())))};
    std::array<bool, 4> nulls{};
    HeapTuple entry = heap_form_tuple(entries->rd_att, values.data(), nulls.data());
    CatalogTupleInsert(entries.get(), entry);
    // A command cannot delete what it has inserted, so the next one is said to.
    TM_FailureData failure{};
    heap_delete(entries.get(), &entry->t_self, GetCurrentCommandId(true) + 1, InvalidSnapshot, true, &failure, false);
  });
}

std::optional<Departure> departure_of(Relation table, ItemPointerData tid) {
  const auto version = version_at(table, tid);
  if (!version || version->mover == InvalidTransactionId) return std::nullopt;
  return Departure{version->moved_in != InvalidCommandId, version->moved_in,
                   find_forward(RelationGetRelid(table), tid, version->mover)};
}

void await_arrival(Relation table, const Forward& forward) {
  ItemPointerData tid = forward.place.tid();
  const auto version = version_at(table, tid);
  if (!version || version->xmin != forward.xmin) {
    throw Error{ERRCODE_T_R_SERIALIZATION_FAILURE, "could not serialize access due to concurrent update"};
  }
  call([&] {
    if (TransactionIdIsCurrentTransactionId(forward.xmin) || !TransactionIdIsInProgress(forward.xmin)) return;
    XactLockTableWait(forward.xmin, table, &tid, XLTW_FetchUpdated);
  });
}

LockResult lock_stored_row(Relation table, ItemPointer tid, TupleTableSlot* row, const RowLock& request,
                           TM_FailureData* failure) {
  try {
    return {call([&] {
      return GetHeapamTableAmRoutine()->tuple_lock(table, tid, SnapshotAny, row, request.command, request.mode,
                                                   request.policy, request.flags, failure);
    })};
  } catch (const Error& error) {
    // Heap raises this one between two versions, holding no pin or lock, so there is nothing to roll back. It leaves
    // the last version's place in the slot.
    if (error.sqlstate() != ERRCODE_T_R_SERIALIZATION_FAILURE || !ItemPointerIndicatesMovedPartitions(tid)) throw;
    const auto departure = departure_of(table, reinterpret_cast<HeapTupleTableSlot*>(row)->tupdata.t_self);
    if (!departure || !departure->forward) throw;
    if (!departure->by_us) return {TM_Deleted, departure->forward};
    failure->xmax = call(GetCurrentTransactionId);
    failure->cmax = departure->command;
    return {TM_SelfModified};
  }
}

}  // namespace spindle::pg
