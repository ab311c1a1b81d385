#include "pg/write/remote_rows.hpp"

#include "pg/remote/unreachable.hpp"
#include "pg/rows/remote_tid.hpp"
#include "pg/rows/row_codec.hpp"
#include "pg/write/row_services.hpp"

namespace spindle::pg::remote_row {
namespace {

// One request about one row, and what its answer means here.
class Question {
 public:
  Question(Relation table, const ItemPointerData& tid, CommandId command) : table_(table), place_(place_of(&tid)) {
    request_.put(RowRequest{RelationName::of(RelationGetRelid(table)), WireTid::of(place_.tid()), command});
  }

  core::Writer& request() { return request_; }

  template <class Answer>
  Answer ask(const Service& service) {
    return reach(place_.node, RelationGetRelid(table_), [&] {
      reply_ = service.send(place_.node, request_.bytes());
      return core::decode<Answer>(reply_->get());
    });
  }

  [[nodiscard]] ItemPointerData tid_here(const WireTid& theirs) const {
    ItemPointerData tid = theirs.get();
    const bool names_a_row = theirs.offset != InvalidOffsetNumber && !ItemPointerIndicatesMovedPartitions(&tid);
    return names_a_row ? remote_tid(place_.node, tid) : tid;
  }

  // Foreign keys and ON CONFLICT ask of a row whether this transaction wrote it.
  void store(const RowVersion& version, TupleTableSlot* row) const {
    const Scoped in{CurrentMemoryContext, memory_.get()};
    core::Reader values{version.values};
    RowCodec{RelationGetDescr(table_)}.read(values, row);
    mark_stored(table_, row, tid_here(version.tid), version.xmax);
    call([&] {
      HeapTupleHeaderSetXmin(ExecFetchSlotHeapTuple(row, true, nullptr)->t_data,
                             version.written_by_us ? GetCurrentTransactionId() : FrozenTransactionId);
    });
  }

  TM_Result report(const RowOutcome& outcome, TM_FailureData* failure) const {
    failure->ctid = tid_here(outcome.successor);
    failure->xmax = outcome.changed_by_us ? call(GetCurrentTransactionId) : FrozenTransactionId;
    failure->cmax = outcome.changed_in_command;
    failure->traversed = outcome.traversed;
    return outcome.result;
  }

 private:
  Relation table_;
  RowPlace place_;
  core::Writer request_;
  std::optional<Reply> reply_;
  OwnedContext memory_;
};

}  // namespace

void mark_stored(Relation table, TupleTableSlot* row, const ItemPointerData& tid, TransactionId xmax) {
  if (row->tts_ops->get_heap_tuple != nullptr) {
    HeapTuple tuple = call([=] { return ExecFetchSlotHeapTuple(row, true, nullptr); });
    // Until now its header was that of a composite value, whose fields lie in the same place.
    HeapTupleHeader header = tuple->t_data;
    header->t_infomask = (header->t_infomask & ~HEAP_XACT_MASK) | HEAP_XMAX_INVALID;
    header->t_choice.t_heap = {FrozenTransactionId, xmax, {FirstCommandId}};
    tuple->t_self = header->t_ctid = tid;
    tuple->t_tableOid = RelationGetRelid(table);
  }
  row->tts_tid = tid;
  row->tts_tableOid = RelationGetRelid(table);
}

bool fetch(Relation table, const ItemPointerData& tid, Snapshot snapshot, TupleTableSlot* row) {
  // Triggers need what only the node knows: who wrote the row.
  if (snapshot == SnapshotAny && row != nullptr && table->trigdesc == nullptr) {
    if (TupleTableSlot* scanned = offered_row(RelationGetRelid(table), tid)) {
      call([=] { ExecCopySlot(row, scanned); });
      mark_stored(table, row, tid);
      return true;
    }
  }
  Question question{table, tid, InvalidCommandId};
  question.request().put(snapshot->snapshot_type);
  if (snapshot->snapshot_type == SNAPSHOT_MVCC) {
    question.request().put(SnapshotRef::of(snapshot));
  }
  const auto version = question.ask<std::optional<RowVersion>>(kFetchRow);
  if (version && row != nullptr) question.store(*version, row);
  return version.has_value();
}

TM_Result lock(Relation table, ItemPointer tid, TupleTableSlot* row, CommandId command, LockTupleMode mode,
               LockWaitPolicy policy, uint8_t flags, TM_FailureData* failure) {
  Question question{table, *tid, command};
  question.request().put(mode, policy, flags);
  const auto outcome = question.ask<RowOutcome>(kLockRow);
  if (outcome.row) {
    question.store(*outcome.row, row);
    *tid = row->tts_tid;
  }
  return question.report(outcome, failure);
}

TM_Result remove(Relation table, const ItemPointerData& tid, CommandId command, bool wait, bool goes_on_elsewhere,
                 TM_FailureData* failure) {
  Question question{table, tid, command};
  question.request().put(wait, goes_on_elsewhere);
  return question.report(question.ask<RowOutcome>(kDeleteRow), failure);
}

Update update(Relation table, const ItemPointerData& tid, TupleTableSlot* row, CommandId command, bool wait,
              TM_FailureData* failure, LockTupleMode* mode) {
  Question question{table, tid, command};
  question.request().put(wait);
  write_row(table, row, question.request());
  const auto outcome = question.ask<RowOutcome>(kUpdateRow);
  *mode = outcome.lock_mode;
  if (outcome.row) mark_stored(table, row, question.tid_here(outcome.row->tid), outcome.row->xmax);
  return {question.report(outcome, failure), outcome.result == TM_Ok && !outcome.row};
}

void write_row(Relation table, TupleTableSlot* row, core::Writer& out) {
  const OwnedContext scratch;  // Our callers' context may last the whole statement.
  const Scoped in{CurrentMemoryContext, scratch.get()};
  RowCodec{RelationGetDescr(table)}.write(row, out);
}

}  // namespace spindle::pg::remote_row
