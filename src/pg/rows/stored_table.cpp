#include "pg/rows/stored_table.hpp"

#include "pg/compat.hpp"

extern "C" {
#include "access/heapam.h"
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
        ExecOpenIndices(target, false);
        return target;
      })) {}

StoredTable::~StoredTable() {
  if (std::uncaught_exceptions() != exceptions_) return;
  ExecCloseIndices(target_);
  ExecResetTupleTable(executor_->es_tupleTable, false);
  FreeExecutorState(executor_);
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

void StoredTable::index(TupleTableSlot* row, bool only_summarizing) {
  if (target_->ri_NumIndices == 0) return;
  const Scoped in{CurrentMemoryContext, call([this] { return GetPerTupleMemoryContext(executor_); })};
  call([&] {
    compat::insert_index_entries(target_, row, executor_, only_summarizing);
    ResetPerTupleExprContext(executor_);
  });
}

}  // namespace spindle::pg
