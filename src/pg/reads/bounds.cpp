#include "pg/reads/bounds.hpp"

#include "pg/rows/row_codec.hpp"

extern "C" {
#include "catalog/pg_proc.h"
#include "utils/array.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

bool has_one_oid_everywhere(Oid type) {
  return type < FirstGenbkiObjectId && call([=] { return get_typtype(type); }) == TYPTYPE_BASE;
}

// InvalidOid unless there is one that no setting affects.
Oid comparison_function(Oid column_type, const core::Bound& bound) {
  return call([&] {
    const TypeCacheEntry* order = lookup_type_cache(column_type, TYPECACHE_BTREE_OPFAMILY);
    const Oid operation =
        get_opfamily_member(order->btree_opf, order->btree_opintype, bound.type, static_cast<int16>(bound.strategy));
    return operation != InvalidOid && op_volatile(operation) == PROVOLATILE_IMMUTABLE ? get_opcode(operation)
                                                                                      : InvalidOid;
  });
}

}  // namespace

core::RowSet rows_meeting(Oid relid, const Comparison& comparison) {
  core::RowSet rows = core::RowSet::none();
  if (comparison.value.isnull) return rows;
  if (!has_one_oid_everywhere(comparison.type)) return core::RowSet::all();
  const std::string column = call([&] { return get_attname(relid, comparison.column, false); });
  const RowCodec codec{std::span{&comparison.type, 1}};
  const auto add = [&](NullableDatum value) {
    if (value.isnull) return;
    core::Writer bytes;
    codec.write(&value.value, &value.isnull, bytes);
    rows.unite(core::RowSet::of({{column, comparison.strategy, comparison.type, bytes.take()}}));
  };
  if (!comparison.is_list) {
    add(comparison.value);
    return rows;
  }
  ArrayIterator elements =
      call([&] { return array_create_iterator(DatumGetArrayTypeP(comparison.value.value), 0, nullptr); });
  for (NullableDatum element{}; !rows.is_all() && array_iterate(elements, &element.value, &element.isnull);) {
    add(element);
  }
  return rows;
}

std::vector<ScanKeyData> scan_keys(Relation table, const core::Box& box) {
  std::vector<ScanKeyData> keys;
  for (const core::Bound& bound : box) {
    const AttrNumber column = call([&] { return get_attnum(RelationGetRelid(table), bound.column.c_str()); });
    if (column <= 0) continue;
    const FormData_pg_attribute* attribute = TupleDescAttr(RelationGetDescr(table), column - 1);
    const Oid function = comparison_function(attribute->atttypid, bound);
    if (function == InvalidOid) continue;
    NullableDatum value{};
    core::Reader bytes{bound.value};
    RowCodec{std::span{&bound.type, 1}}.read(bytes, &value.value, &value.isnull);
    ScanKeyData& key = keys.emplace_back();
    call([&] {
      ScanKeyEntryInitialize(&key, 0, column, bound.strategy, bound.type, attribute->attcollation, function,
                             value.value);
    });
  }
  return keys;
}

}  // namespace spindle::pg
