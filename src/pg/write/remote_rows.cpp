#include "pg/write/remote_rows.hpp"

#include "pg/remote/unreachable.hpp"
#include "pg/rows/remote_tid.hpp"
#include "pg/rows/row_codec.hpp"
#include "pg/write/routed_tables.hpp"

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

  void tell(const Service& service) {
    reach(place_.node, RelationGetRelid(table_), [&] { reply_ = service.send(place_.node, request_.bytes()); });
  }

  [[nodiscard]] ItemPointerData tid_here(const WireTid& theirs) const {
    ItemPointerData tid = theirs.get();
    const bool names_a_row = theirs.offset != InvalidOffsetNumber && !ItemPointerIndicatesMovedPartitions(&tid);
    return names_a_row ? remote_tid(place_.node, tid) : tid;
  }

  [[nodiscard]] NodeId node() const { return place_.node; }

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
};

}  // namespace

void mark_stored(Relation table, TupleTableSlot* row, const ItemPointerData& tid, const RowHeader& header) {
  row->tts_tid = tid;
  row->tts_tableOid = RelationGetRelid(table);
  header.put_on(row);
}

// Foreign keys and ON CONFLICT ask of a row whether this transaction wrote it, and go by this site's ids.
void store(Relation table, NodeId node, const RowVersion& version, TupleTableSlot* row, bool writer_matters) {
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  core::Reader values{version.values};
  RowCodec{RelationGetDescr(table)}.read(values, row);
  call([=] { ExecMaterializeSlot(row); });
  RowHeader header = version.header;
  if (writer_matters && version.written_by_us != TransactionIdIsCurrentTransactionId(header.xmin)) {
    header.xmin = version.written_by_us ? call(GetCurrentTransactionId) : FrozenTransactionId;
  }
  mark_stored(table, row, remote_tid(node, version.tid.get()), header);
}

bool fetch(Relation table, const ItemPointerData& tid, Snapshot snapshot, TupleTableSlot* row) {
  // Triggers and system columns need what only the node knows: who wrote the row.
  if (snapshot == SnapshotAny && row != nullptr && table->trigdesc == nullptr && !system_columns_are_returned()) {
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
  if (version && row != nullptr) store(table, question.node(), *version, row, table->trigdesc != nullptr);
  return version.has_value();
}

LockResult lock(Relation table, ItemPointer tid, TupleTableSlot* row, const RowLock& request, TM_FailureData* failure) {
  Question question{table, *tid, request.command};
  question.request().put(request);
  const auto outcome = question.ask<RowOutcome>(kLockRow);
  if (outcome.row) {
    store(table, question.node(), *outcome.row, row, true);
    *tid = row->tts_tid;
  }
  return {question.report(outcome, failure), outcome.forward};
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
  if (outcome.row) mark_stored(table, row, question.tid_here(outcome.row->tid), outcome.row->header);
  return {question.report(outcome, failure), outcome.result == TM_Ok && !outcome.row};
}

void forward(Relation table, const ItemPointerData& left, TupleTableSlot* stored) {
  Question question{table, left, InvalidCommandId};
  question.request().put(Forward{place_of(&stored->tts_tid), RowHeader::of(stored).xmin});
  question.tell(kForwardRow);
}

void write_row(Relation table, TupleTableSlot* row, core::Writer& out) {
  const OwnedContext scratch;  // Our callers' context may last the whole statement.
  const Scoped in{CurrentMemoryContext, scratch.get()};
  RowCodec{RelationGetDescr(table)}.write(row, out);
}

}  // namespace spindle::pg::remote_row
