#include "pg/write/row_services.hpp"

#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/rows/stored_table.hpp"
#include "pg/write/index_proxy.hpp"

namespace spindle::pg {
namespace {

const TableAmRoutine& heap() { return *GetHeapamTableAmRoutine(); }

// One stored row, and the means to answer about it.
class AskedRow {
 public:
  AskedRow(core::Reader& request, LOCKMODE lock)
      : request_(request.get<RowRequest>()), table_(request_.table.resolve(lock)), tid_(request_.tid.get()) {}

  void fetch(Snapshot snapshot, core::Writer& reply) {
    const bool found = call([&] { return heap().tuple_fetch_row_version(relation(), &tid_, snapshot, slot_); });
    reply.put(found ? std::optional{version(true)} : std::nullopt);
  }

  void lock(const RowLock& request, core::Writer& reply) {
    GetCurrentCommandId(true);
    const LockResult locked = lock_stored_row(relation(), &tid_, slot_, request, &failure_);
    RowOutcome outcome = outcome_of(locked.result);
    outcome.forward = locked.forward;
    if (!TTS_EMPTY(slot_)) outcome.row = version(true);
    reply.put(outcome);
  }

  void remove(bool wait, bool goes_on_elsewhere, core::Writer& reply) {
    reply.put(outcome_of(call([&] {
      return heap().tuple_delete(relation(), &tid_, command(), GetActiveSnapshot(), InvalidSnapshot, wait, &failure_,
                                 goes_on_elsewhere);
    })));
  }

  void update(bool wait, core::Reader& values, core::Writer& reply) {
    table_.codec().read(values, slot_);
    if (!belongs_here(RelationGetRelid(relation()), slot_)) return remove(wait, true, reply);
    LockTupleMode mode = LockTupleExclusive;
    compat::IndexUpdates indexes{};
    RowOutcome outcome = outcome_of(call([&] {
      return heap().tuple_update(relation(), &tid_, slot_, command(), GetActiveSnapshot(), InvalidSnapshot, wait,
                                 &failure_, &mode, &indexes);
    }));
    outcome.lock_mode = mode;
    if (outcome.result == TM_Ok) {
      if (indexes != compat::kUpdateNoIndex) table_.index(slot_, indexes != compat::kUpdateAllIndexes);
      outcome.row = version(false);
    }
    reply.put(outcome);
  }

  [[nodiscard]] Relation relation() const { return table_.relation(); }

 private:
  [[nodiscard]] CommandId command() const {
    GetCurrentCommandId(true);
    return request_.command;
  }

  RowVersion version(bool with_values) {
    if (with_values) table_.codec().write(slot_, values_);
    const HeapTupleHeaderData* header = call([this] { return ExecFetchSlotHeapTuple(slot_, false, nullptr)->t_data; });
    return {WireTid::of(slot_->tts_tid), TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(header)),
            RowHeader::of(slot_), values_.bytes()};
  }

  [[nodiscard]] RowOutcome outcome_of(TM_Result result) const {
    return {result, WireTid::of(failure_.ctid), TransactionIdIsCurrentTransactionId(failure_.xmax), failure_.cmax,
            failure_.traversed};
  }

  RowRequest request_;
  StoredTable table_;
  ItemPointerData tid_;
  TupleTableSlot* slot_ = table_.make_slot();
  TM_FailureData failure_{};
  core::Writer values_;
};

void fetch_row(core::Reader& request, core::Writer& reply) {
  AskedRow row{request, AccessShareLock};
  const auto type = request.get<SnapshotType>();
  if (type != SNAPSHOT_MVCC) return row.fetch(type == SNAPSHOT_SELF ? SnapshotSelf : SnapshotAny, reply);
  Snapshot snapshot = register_snapshot(request.get<SnapshotRef>(), {});
  row.fetch(snapshot, reply);
  UnregisterSnapshot(snapshot);
}

void lock_row(core::Reader& request, core::Writer& reply) {
  AskedRow row{request, RowShareLock};
  row.lock(request.get<RowLock>(), reply);
}

void delete_row(core::Reader& request, core::Writer& reply) {
  AskedRow row{request, RowExclusiveLock};
  const bool wait = request.get<bool>();
  row.remove(wait, request.get<bool>(), reply);
}

void update_row(core::Reader& request, core::Writer& reply) {
  AskedRow row{request, RowExclusiveLock};
  wrap_constraint_indexes(row.relation());
  const bool wait = request.get<bool>();
  row.update(wait, request, reply);
}

void forward_row(core::Reader& request, core::Writer& /*reply*/) {
  const auto left = request.get<RowRequest>();
  leave_forward(left.table.resolve(RowExclusiveLock), left.tid.get(), request.get<Forward>());
}

void insert_rows(core::Reader& in, core::Writer& reply) {
  const auto request = in.get<InsertRequest>();
  const Oid relid = request.table.resolve(RowExclusiveLock);
  lock_placement(relid, ShareLock);
  InsertOutcome outcome;
  if (const LayoutPtr layout = recorded_layout(relid); layout->placement().stamp_of(this_node()) != request.stamp) {
    outcome.correction = layout->placement();
    reply.put(outcome);
    return;
  }
  GetCurrentCommandId(true);
  outcome.xmin = call(GetCurrentTransactionId);
  StoredTable table{relid};
  wrap_constraint_indexes(table.relation());
  if (request.arbiters) {
    const auto [inserted, tid] = table.insert_unless_in_conflict(request.rows, request.command, *request.arbiters);
    outcome.conflict = !inserted;
    outcome.places = {WireTid::of(tid)};
  } else {
    for (const auto& tid : table.insert(request.rows, request.command)) outcome.places.push_back(WireTid::of(tid));
  }
  reply.put(outcome);
}

bool is_recorded_here(Oid relid, TupleTableSlot* row) {
  const LayoutPtr layout = recorded_layout(relid);
  const core::Placement& placement = layout->placement();
  if (!placement.keyed()) return placement.holds_rows(this_node());
  return placement.segments[layout->segment_of(row)].node == this_node();
}

}  // namespace

const Service kFetchRow{"row.fetch", fetch_row};
const Service kLockRow{"row.lock", lock_row};
const Service kDeleteRow{"row.delete", delete_row};
const Service kUpdateRow{"row.update", update_row};
const Service kForwardRow{"row.forward", forward_row};
const Service kInsertRows{"row.insert", insert_rows};

WireTid WireTid::of(const ItemPointerData& tid) { return {ItemPointerGetBlockNumberNoCheck(&tid), tid.ip_posid}; }

ItemPointerData WireTid::get() const {
  ItemPointerData tid;
  ItemPointerSet(&tid, block, offset);
  return tid;
}

bool belongs_here(Oid relid, TupleTableSlot* row) {
  // Asking twice spares the lock to those who write only elsewhere.
  const LayoutPtr before = recorded_layout(relid);
  if (!is_recorded_here(relid, row)) return false;
  lock_placement(relid, ShareLock);
  return recorded_layout(relid) == before || is_recorded_here(relid, row);
}

}  // namespace spindle::pg
