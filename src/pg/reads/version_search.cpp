#include "pg/reads/version_search.hpp"

#include "pg/reads/bounds.hpp"

extern "C" {
#include "access/relscan.h"
#include "catalog/pg_am.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

bool meets(TupleTableSlot* row, std::span<ScanKeyData> keys) {
  return call([&] {
    return std::ranges::all_of(keys, [=](ScanKeyData& key) {
      bool is_null = false;
      const Datum value = slot_getattr(row, key.sk_attno, &is_null);
      return !is_null && DatumGetBool(FunctionCall2Coll(&key.sk_func, key.sk_collation, value, key.sk_argument));
    });
  });
}

bool has_every_row(Relation index, Snapshot oldest) {
  return call([=] {
    return index->rd_index->indisvalid && heap_attisnull(index->rd_indextuple, Anum_pg_index_indpred, nullptr) &&
           (oldest == nullptr || !XidInMVCCSnapshot(HeapTupleHeaderGetXmin(index->rd_indextuple->t_data), oldest));
  });
}

bool has_default_order(Relation table, Relation index, int position) {
  const AttrNumber column = index->rd_index->indkey.values[position];
  if (column <= 0) return false;
  const FormData_pg_attribute* attribute = TupleDescAttr(RelationGetDescr(table), column - 1);
  const TypeCacheEntry* order = call([=] { return lookup_type_cache(attribute->atttypid, TYPECACHE_BTREE_OPFAMILY); });
  return index->rd_opfamily[position] == order->btree_opf && index->rd_opcintype[position] == order->btree_opintype &&
         index->rd_indcollation[position] == attribute->attcollation;
}

}  // namespace

VersionSearch::VersionSearch(Relation table, Snapshot oldest) : table_(table) {
  List* ids = call([=] { return RelationGetIndexList(table); });
  for (int i = 0; i < list_length(ids); ++i) {
    const OpenRelation index{list_nth_oid(ids, i), AccessShareLock};
    if (index->rd_rel->relam != BTREE_AM_OID || !has_every_row(index.get(), oldest)) continue;
    Index& usable = indexes_.emplace_back(Index{RelationGetRelid(index.get()), {}});
    for (int at = 0; at < index->rd_index->indnkeyatts && has_default_order(table, index.get(), at); ++at) {
      usable.columns.push_back(index->rd_index->indkey.values[at]);
    }
    if (usable.id == table->rd_pkindex) std::swap(usable, indexes_.front());
  }
  list_free(ids);
}

bool VersionSearch::run(std::span<const core::Box> boxes, const Filter& filter, const Visitor& visit, size_t most) {
  versions_left_ = most;
  std::vector<Keys> wanted;
  std::vector<Path> paths;
  for (const core::Box& box : boxes) paths.push_back(best_path(wanted.emplace_back(scan_keys(table_, box))));
  if (std::ranges::count(paths, InvalidOid, &Path::index) > 0) return scan({}, wanted, filter, visit);
  for (size_t i = 0; i < paths.size(); ++i) {
    if (!scan(std::move(paths[i]), {&wanted[i], 1}, filter, visit)) return false;
  }
  return true;
}

// The index with the most equalities on its leading columns, or else with a range.
VersionSearch::Path VersionSearch::best_path(const Keys& box) const {
  const auto merit = [](const Keys& keys) {
    return std::pair{std::ranges::count(keys, BTEqualStrategyNumber, &ScanKeyData::sk_strategy), keys.size()};
  };
  Path best;
  for (const Index& index : indexes_) {
    Keys keys;
    for (const AttrNumber column : index.columns) {
      const size_t before = keys.size();
      if (std::ranges::count(keys, column, &ScanKeyData::sk_attno) > 0) break;
      std::ranges::copy_if(box, std::back_inserter(keys), [=](const auto& key) { return key.sk_attno == column; });
      if (keys.size() == before) break;
    }
    if (merit(keys) > merit(best.keys)) best = {index.id, std::move(keys)};
  }
  return best;
}

bool VersionSearch::scan(Path path, std::span<Keys> wanted, const Filter& filter, const Visitor& visit) {
  SysScanDesc versions = call([&] {
    return systable_beginscan(table_, path.index, !path.keys.empty(), SnapshotAny, static_cast<int>(path.keys.size()),
                              path.keys.data());
  });
  TupleTableSlot* row = versions->slot;
  const auto next_to_pass = [&] {
    while (versions_left_ > 0 && systable_getnext(versions) != nullptr) {
      CHECK_FOR_INTERRUPTS();
      --versions_left_;
      if (filter(row)) return true;
    }
    return false;
  };
  while (call(next_to_pass)) {
    const Scoped in{CurrentMemoryContext, row_memory_.get()};
    if (std::ranges::any_of(wanted, [=](Keys& box) { return meets(row, box); })) visit(row);
    MemoryContextReset(row_memory_.get());
  }
  call([=] { systable_endscan(versions); });
  return versions_left_ > 0;
}

}  // namespace spindle::pg
