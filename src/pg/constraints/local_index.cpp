#include "pg/constraints/local_index.hpp"

#include "pg/compat.hpp"

extern "C" {
#include "access/relscan.h"
}

namespace spindle::pg {
namespace {

FoundRow describe_version(TupleTableSlot* row, const SnapshotData& dirty, std::string entry) {
  const HeapTupleHeaderData* header = call([=] { return ExecFetchSlotHeapTuple(row, false, nullptr)->t_data; });
  return {row->tts_tid,
          std::move(entry),
          dirty.xmin,
          dirty.xmax,
          dirty.speculativeToken,
          TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetRawXmin(header)) && !HeapTupleHeaderXminFrozen(header),
          (header->t_infomask & HEAP_COMBOCID) != 0 ? InvalidCommandId : HeapTupleHeaderGetRawCommandId(header)};
}

}  // namespace

LocalIndex::LocalIndex(Relation table, ConstraintIndexPtr index)
    : table_(table),
      index_(std::move(index)),
      relation_(index_->id, AccessShareLock),
      executor_(call(CreateExecutorState)) {
  const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
  call([this] {
    info_ = BuildIndexInfo(relation_.get());
    predicate_ = ExecPrepareQual(info_->ii_Predicate, executor_);
    MakePerTupleExprContext(executor_);
  });
}

LocalIndex::~LocalIndex() {
  if (std::uncaught_exceptions() != exceptions_) return;
  ExecResetTupleTable(executor_->es_tupleTable, false);
  if (scan_ != nullptr) index_endscan(scan_);
  FreeExecutorState(executor_);
}

IndexValues LocalIndex::values_of(TupleTableSlot* row) {
  IndexValues formed;
  executor_->es_per_tuple_exprcontext->ecxt_scantuple = row;
  call([&] { FormIndexDatum(info_, row, executor_, formed.values.data(), formed.nulls.data()); });
  return formed;
}

std::optional<std::string> LocalIndex::entry_of(TupleTableSlot* row) {
  ExprContext* context = executor_->es_per_tuple_exprcontext;
  ResetExprContext(context);
  const Scoped in{CurrentMemoryContext, context->ecxt_per_tuple_memory};
  context->ecxt_scantuple = row;
  if (!call([&] { return ExecQual(predicate_, context); })) return std::nullopt;
  const IndexValues formed = values_of(row);
  return index_->entry_of(formed.values.data(), formed.nulls.data());
}

IndexValues LocalIndex::decode(std::string_view entry) const {
  const Scoped in{CurrentMemoryContext, executor_->es_per_tuple_exprcontext->ecxt_per_tuple_memory};
  return index_->decode(entry);
}

void LocalIndex::prepare_to_search() {
  if (!keys_.empty()) return;
  keys_.resize(index_->types.size());
  dirty_.snapshot_type = SNAPSHOT_DIRTY;
  call([this] {
    row_ = table_slot_create(table_, &executor_->es_tupleTable);
    if (!index_->exclusion) BuildSpeculativeIndexInfo(relation_.get(), info_);
    const uint16* strategies = index_->exclusion ? info_->ii_ExclusionStrats : info_->ii_UniqueStrats;
    const Oid* functions = index_->exclusion ? info_->ii_ExclusionProcs : info_->ii_UniqueProcs;
    for (size_t i = 0; i < keys_.size(); ++i) {
      ScanKeyEntryInitialize(&keys_[i], 0, static_cast<AttrNumber>(i + 1), strategies[i], InvalidOid,
                             relation_->rd_indcollation[i], functions[i], 0);
    }
  });
}

bool LocalIndex::conflict(const IndexValues& stored, const IndexValues& sought) const {
  if (!index_->exclusion) return true;
  return call([&] {
    for (size_t i = 0; i < index_->types.size(); ++i) {
      if (stored.nulls[i] ||
          !DatumGetBool(OidFunctionCall2Coll(info_->ii_ExclusionProcs[i], relation_->rd_indcollation[i],
                                             stored.values[i], sought.values[i]))) {
        return false;
      }
    }
    return true;
  });
}

bool LocalIndex::conflicts_with_itself(std::string_view entry) {
  if (!index_->exclusion) return true;
  const Scoped in{CurrentMemoryContext, executor_->es_per_tuple_exprcontext->ecxt_per_tuple_memory};
  const IndexValues decoded = decode(entry);
  return conflict(decoded, decoded);
}

// A row that is updated while an index page is being worked through is dead by the time we look, and its successor's
// entry came too late for us. So the result counts, and this returns true, only if `dead` has not grown.
bool LocalIndex::scan(const IndexValues& sought, std::vector<FoundRow>& found, std::vector<uint64_t>& dead) {
  call([this] {
    if (scan_ == nullptr) {
      scan_ = compat::begin_index_scan(table_, relation_.get(), &dirty_, keys_);
    } else {
      index_rescan(scan_, keys_.data(), static_cast<int>(keys_.size()), nullptr, 0);
    }
  });
  const size_t known_dead = dead.size();
  int settled = 0;
  while (const ItemPointerData* tid = call([this] { return index_getnext_tid(scan_, ForwardScanDirection); })) {
    check_for_interrupts();
    const uint64_t place = uint64_t{ItemPointerGetBlockNumberNoCheck(tid)} << 16 | tid->ip_posid;
    if (!call([this] { return index_fetch_heap(scan_, row_); })) {
      if (!std::ranges::binary_search(std::span{dead}.first(known_dead), place)) dead.push_back(place);
      continue;
    }
    const Scoped in{CurrentMemoryContext, executor_->es_per_tuple_exprcontext->ecxt_per_tuple_memory};
    const IndexValues stored = values_of(row_);
    if (scan_->xs_recheck && !conflict(stored, sought)) continue;
    found.push_back(
        describe_version(row_, dirty_, index_->entry_of(stored.values.data(), stored.nulls.data()).value_or("")));
    if (dirty_.xmin == InvalidTransactionId && dirty_.xmax == InvalidTransactionId && ++settled == 2) return true;
  }
  std::ranges::sort(dead);
  return dead.size() == known_dead;
}

std::vector<FoundRow> LocalIndex::find(std::string_view entry) {
  const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
  const Scoped now{searching_, true};
  prepare_to_search();
  ResetPerTupleExprContext(executor_);
  const IndexValues sought = decode(entry);
  for (size_t i = 0; i < keys_.size(); ++i) {
    keys_[i].sk_argument = sought.values[i];
    keys_[i].sk_flags = sought.nulls[i] ? SK_ISNULL | SK_SEARCHNULL : 0;
  }
  std::vector<FoundRow> found;
  for (std::vector<uint64_t> dead; !scan(sought, found, dead);) found.clear();
  return found;
}

}  // namespace spindle::pg
