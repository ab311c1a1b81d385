#include "pg/growth/scans.hpp"

#include "pg/compat.hpp"
#include "pg/constraints/constraint_index.hpp"

extern "C" {
#include "access/heapam.h"
#include "catalog/pg_am.h"
#include "utils/datum.h"
#include "utils/tuplesort.h"
}

namespace spindle::pg {
namespace {

// Shows `visit` each row that `next` puts in the slot. Returns whether they ran out.
bool visit_rows(TupleTableSlot* row, const auto& next, const RowVisitor& visit) {
  const OwnedContext memory;
  while (call(next)) {
    check_for_interrupts();
    MemoryContextReset(memory.get());
    const Scoped in{CurrentMemoryContext, memory.get()};
    if (!visit(row)) return false;
  }
  return true;
}

Oid operator_of(const KeyColumn& column, StrategyNumber strategy) {
  return call([&] {
    return get_opfamily_member(column.operator_family, column.operator_type, column.operator_type,
                               static_cast<int16>(strategy));
  });
}

// An index condition on a key column. A null value asks for the nulls, whatever the strategy.
ScanKeyData condition(const Layout& layout, size_t column, StrategyNumber strategy, NullableDatum value) {
  const KeyColumn& key = layout.key()[column];
  const auto position = static_cast<AttrNumber>(column + 1);
  const Oid comparison = operator_of(key, strategy);
  ScanKeyData made{};
  call([&] {
    if (value.isnull) {
      ScanKeyEntryInitialize(&made, SK_ISNULL | SK_SEARCHNULL, position, InvalidStrategy, 0, 0, InvalidOid, 0);
    } else {
      ScanKeyEntryInitialize(&made, 0, position, strategy, 0, key.collation, get_opcode(comparison), value.value);
    }
  });
  return made;
}

// Index searches that, one after another, return the keys from a segment's lower bound on. A row comparison would
// miss the keys with nulls. From (5, 7): a = 5 and b >= 7; a = 5 and b is null; a > 5; a is null.
std::vector<std::vector<ScanKeyData>> searches_for(const Layout& layout, size_t segment) {
  std::vector<ScanKeyData> limit;  // Keeps the search out of the dead entries of rows that have moved away.
  if (segment + 1 < layout.placement().segments.size() && !layout.bound(segment + 1, 0).isnull) {
    limit.push_back(condition(layout, 0, BTLessEqualStrategyNumber, layout.bound(segment + 1, 0)));
  }
  if (segment == 0) return {limit};
  std::vector<std::vector<ScanKeyData>> searches;
  const auto add = [&](size_t column, StrategyNumber strategy, NullableDatum value) {
    auto& search = searches.emplace_back(limit);
    for (size_t i = 0; i < column; ++i) {
      search.push_back(condition(layout, i, BTEqualStrategyNumber, layout.bound(segment, i)));
    }
    search.push_back(condition(layout, column, strategy, value));
  };
  for (size_t column = layout.key().size(); column-- > 0;) {
    const bool is_last = column + 1 == layout.key().size();
    const NullableDatum bound = layout.bound(segment, column);
    if (!bound.isnull) add(column, is_last ? BTGreaterEqualStrategyNumber : BTGreaterStrategyNumber, bound);
    if (!bound.isnull || is_last) add(column, BTEqualStrategyNumber, {0, true});
  }
  return searches;
}

bool orders_by_key(Relation index, const std::vector<KeyColumn>& key) {
  if (index->rd_rel->relam != BTREE_AM_OID || !index->rd_index->indisvalid ||
      IndexRelationGetNumberOfKeyAttributes(index) < std::ssize(key) ||
      call([=] { return RelationGetIndexPredicate(index); }) != NIL) {
    return false;
  }
  for (size_t i = 0; i < key.size(); ++i) {
    if (index->rd_index->indkey.values[i] != key[i].attribute || index->rd_opfamily[i] != key[i].operator_family ||
        index->rd_indcollation[i] != key[i].collation || index->rd_indoption[i] != 0) {
      return false;
    }
  }
  return true;
}

Tuplesortstate* begin_sort(TupleDesc row, const std::vector<KeyColumn>& key) {
  std::vector<AttrNumber> attributes;
  std::vector<Oid> operators;
  std::vector<Oid> collations;
  for (const KeyColumn& column : key) {
    attributes.push_back(column.attribute);
    operators.push_back(operator_of(column, BTLessStrategyNumber));
    collations.push_back(column.collation);
  }
  return call([&] {
    auto* nulls_first = static_cast<bool*>(palloc0(key.size() * sizeof(bool)));
    return tuplesort_begin_heap(row, static_cast<int>(key.size()), attributes.data(), operators.data(),
                                collations.data(), nulls_first, maintenance_work_mem, nullptr, TUPLESORT_NONE);
  });
}

}  // namespace

TableReader::TableReader(Oid relid)
    : relation_(relid, NoLock),
      snapshot_(call([] { return RegisterSnapshot(GetLatestSnapshot()); })),
      row_(call([this] { return MakeSingleTupleTableSlot(relation_->rd_att, &TTSOpsBufferHeapTuple); })) {}

TableReader::~TableReader() {
  if (std::uncaught_exceptions() != exceptions_) return;
  ExecDropSingleTupleTableSlot(row_);
  UnregisterSnapshot(snapshot_);
}

// Heap's functions are called by name, since the relation's own access method may be the proxy.
void TableReader::scan(const RowVisitor& visit, BlockNumber first_block) const {
  TableScanDesc scan = call([&] {
    constexpr uint32 kOptions = SO_TYPE_SEQSCAN | SO_ALLOW_STRAT | SO_ALLOW_PAGEMODE;
    TableScanDesc begun = heap_beginscan(relation(), snapshot_, 0, nullptr, nullptr, kOptions);
    const BlockNumber blocks = reinterpret_cast<HeapScanDesc>(begun)->rs_nblocks;
    if (first_block > 0 && first_block < blocks) heap_setscanlimits(begun, first_block, blocks);
    return begun;
  });
  const auto next = [&] { return heap_getnextslot(scan, ForwardScanDirection, row_); };
  visit_rows(row_, next, visit);
  call([=] { heap_endscan(scan); });
}

Oid TableReader::index_on_key(const Layout& layout) const {
  for (const Oid index : indexes_of(relation())) {
    if (orders_by_key(OpenRelation{index, AccessShareLock}.get(), layout.key())) return index;
  }
  return InvalidOid;
}

void TableReader::scan_index(Oid index, const Layout& layout, size_t segment, const RowVisitor& visit) const {
  const OpenRelation open_index{index, AccessShareLock};
  const RowVisitor within = [&](TupleTableSlot* row) { return layout.segment_of(row) == segment && visit(row); };
  for (auto& search : searches_for(layout, segment)) {
    IndexScanDesc scan =
        call([&] { return compat::begin_index_scan(relation(), open_index.get(), snapshot_, search); });
    const auto next = [&] { return index_getnext_slot(scan, ForwardScanDirection, row_); };
    const bool ran_out = visit_rows(row_, next, within);
    call([=] { index_endscan(scan); });
    if (!ran_out) return;
  }
}

void TableReader::scan_sorted_keys(const Layout& layout, size_t segment, const RowVisitor& visit) const {
  KeptKey key{relation(), layout};
  TupleDesc shape = key.row()->tts_tupleDescriptor;
  Tuplesortstate* sort = begin_sort(shape, layout.key());
  scan([&](TupleTableSlot* row) {
    if (layout.segment_of(row) != segment) return true;
    key.keep(row);
    call([&] { tuplesort_puttupleslot(sort, key.row()); });
    return true;
  });
  TupleTableSlot* sorted = call([&] {
    tuplesort_performsort(sort);
    return MakeSingleTupleTableSlot(shape, &TTSOpsMinimalTuple);
  });
  const auto next = [&] { return tuplesort_gettupleslot(sort, true, false, sorted, nullptr); };
  visit_rows(sorted, next, visit);
  call([&] {
    ExecDropSingleTupleTableSlot(sorted);
    tuplesort_end(sort);
  });
}

KeptKey::KeptKey(Relation table, const Layout& layout) : columns_(layout.key()) {
  const Scoped in{CurrentMemoryContext, slot_memory_.get()};
  slot_ = call([=] {
    TupleTableSlot* slot = MakeSingleTupleTableSlot(CreateTupleDescCopy(table->rd_att), &TTSOpsVirtual);
    return ExecClearTuple(ExecStoreAllNullTuple(slot));
  });
}

void KeptKey::keep(TupleTableSlot* row) {
  MemoryContextReset(value_memory_.get());
  const Scoped in{CurrentMemoryContext, value_memory_.get()};
  call([&] {
    ExecClearTuple(slot_);
    for (const KeyColumn& column : columns_) {
      const int i = column.attribute - 1;
      const Form_pg_attribute type = TupleDescAttr(slot_->tts_tupleDescriptor, i);
      const Datum value = slot_getattr(row, column.attribute, &slot_->tts_isnull[i]);
      if (!slot_->tts_isnull[i]) slot_->tts_values[i] = datumCopy(value, type->attbyval, type->attlen);
    }
    ExecStoreVirtualTuple(slot_);
  });
}

bool KeptKey::equals_key_of(TupleTableSlot* row) const {
  return call([&] {
    return std::ranges::all_of(columns_, [&](const KeyColumn& column) {
      bool is_null = false;
      const Datum value = slot_getattr(row, column.attribute, &is_null);
      const int i = column.attribute - 1;
      if (is_null || slot_->tts_isnull[i]) return is_null == slot_->tts_isnull[i];
      return DatumGetInt32(FunctionCall2Coll(column.compare, column.collation, value, slot_->tts_values[i])) == 0;
    });
  });
}

}  // namespace spindle::pg
