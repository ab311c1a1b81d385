#include "pg/ddl/partition_keys.hpp"

#include "pg/rows/row_codec.hpp"

extern "C" {
#include "utils/partcache.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

bool contains_enum(Oid type) {
  if (type < FirstNormalObjectId) return false;
  type = getBaseType(type);
  if (type_is_rowtype(type)) {
    TupleDesc fields = lookup_rowtype_tupdesc_copy(type, -1);
    for (int i = 0; i < fields->natts; ++i) {
      if (contains_enum(TupleDescAttr(fields, i)->atttypid)) return true;
    }
  }
  return type_is_enum(type) || contains_enum(get_element_type(type)) || contains_enum(get_range_subtype(type)) ||
         contains_enum(get_multirange_range(type));
}

}  // namespace

void check_partition_key(Oid partitioned_table) {
  const OpenRelation table{partitioned_table, NoLock};
  const auto* key = call([&] { return RelationGetPartitionKey(table.get()); });
  if (key->strategy == PARTITION_STRATEGY_LIST) return;
  for (int column = 0; column < key->partnatts; ++column) {
    const Oid type = key->parttypid[column];
    const bool is_hashed = key->strategy == PARTITION_STRATEGY_HASH;
    if (!RowCodec::renumbers(type) && !(is_hashed && call([=] { return contains_enum(type); }))) continue;
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED,
                fmt::format("cannot partition by {} on type {}", is_hashed ? "hash" : "range",
                            call([=] { return format_type_be(type); }))}
        .detail("Each node numbers its values differently, and would choose another partition.")
        .hint("Partition by list.");
  }
}

}  // namespace spindle::pg
