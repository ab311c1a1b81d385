#include "pg/rows/stored_table.hpp"

#include "pg/compat.hpp"

extern "C" {
#include "access/heapam.h"
#include "catalog/index.h"
}

namespace spindle::pg {

StoredTable::StoredTable(Oid relid)
    : relation_(relid, NoLock),
      codec_(RelationGetDescr(relation_.get())),
      executor_(call(CreateExecutorState)),
      target_(call([this] {
        const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
        auto* target = makeNode(ResultRelInfo);
        InitResultRelInfo(target, relation_.get(), 0, nullptr, 0);
        return target;
      })) {}

StoredTable::~StoredTable() {
  if (std::uncaught_exceptions() != exceptions_) return;
  ExecCloseIndices(target_);
  ExecResetTupleTable(executor_->es_tupleTable, false);
  FreeExecutorState(executor_);
}

// Opening an index may run its expressions, so it waits until the caller acts as the right role.
void StoredTable::open_indexes() {
  if (std::exchange(indexes_open_, true)) return;
  const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
  call([this] { ExecOpenIndices(target_, false); });
}

TupleTableSlot* StoredTable::make_slot() {
  const Scoped in{CurrentMemoryContext, executor_->es_query_cxt};
  return call([this] { return table_slot_create(relation(), &executor_->es_tupleTable); });
}

std::vector<ItemPointerData> StoredTable::insert(std::string_view block, CommandId command) {
  constexpr size_t kBatchRows = 512;
  std::vector<ItemPointerData> places;
  const OwnedContext memory;
  for (core::Reader in{block}; !in.done();) {
    const Scoped inside{CurrentMemoryContext, memory.get()};
    size_t count = 0;
    for (; count < kBatchRows && !in.done(); ++count) {
      if (count == batch_.size()) batch_.push_back(make_slot());
      codec_.read(in, batch_[count]);
    }
    // By name: the relation's own access method may be the proxy.
    call([&] { heap_multi_insert(relation(), batch_.data(), static_cast<int>(count), command, 0, nullptr); });
    for (TupleTableSlot* row : std::span{batch_}.first(count)) {
      index(row);
      places.push_back(row->tts_tid);
      ExecClearTuple(row);
    }
    MemoryContextReset(memory.get());
    check_for_interrupts();
  }
  return places;
}

std::pair<bool, ItemPointerData> StoredTable::insert_unless_in_conflict(std::string_view values, CommandId command,
                                                                        const std::vector<std::string>& arbiters) {
  TupleTableSlot* row = make_slot();
  core::Reader in{values};
  codec_.read(in, row);
  open_indexes();
  List* indexes = NIL;
  call([&] {
    ExecMaterializeSlot(row);
    for (const std::string& name : arbiters) {
      indexes = lappend_oid(indexes, get_relname_relid(name.c_str(), RelationGetNamespace(relation())));
    }
    for (int i = 0; i < target_->ri_NumIndices; ++i) {
      IndexInfo* index = target_->ri_IndexRelationInfo[i];
      if (index->ii_Unique && index->ii_ExclusionOps == nullptr) {
        BuildSpeculativeIndexInfo(target_->ri_IndexRelationDescs[i], index);
      }
    }
  });
  for (bool conflict = true; conflict;) {
    check_for_interrupts();
    ItemPointerData found;
    if (call([&] { return compat::find_conflict(target_, row, executor_, indexes, &found); })) return {false, found};
    const uint32 token = call([] { return SpeculativeInsertionLockAcquire(GetCurrentTransactionId()); });
    call([&] { table_tuple_insert_speculative(relation(), row, command, 0, nullptr, token); });
    conflict = false;
    add_index_entries(row, false, &conflict, indexes);
    call([&] {
      table_tuple_complete_speculative(relation(), row, token, !conflict);
      SpeculativeInsertionLockRelease(GetCurrentTransactionId());
    });
  }
  return {true, row->tts_tid};
}

void StoredTable::index(TupleTableSlot* row, bool only_summarizing) {
  add_index_entries(row, only_summarizing, nullptr, NIL);
}

void StoredTable::add_index_entries(TupleTableSlot* row, bool only_summarizing, bool* conflict, List* arbiters) {
  open_indexes();
  if (target_->ri_NumIndices == 0) return;
  const Scoped in{CurrentMemoryContext, call([this] { return GetPerTupleMemoryContext(executor_); })};
  const Scoped now{indexing_, true};
  // The origin finds for itself what a deferrable constraint must recheck.
  call([&] { compat::insert_index_entries(target_, row, executor_, only_summarizing, conflict, arbiters); });
  ResetPerTupleExprContext(executor_);
}

}  // namespace spindle::pg
