#include "pg/growth/keys.hpp"

#include "pg/constraints/constraint_index.hpp"

extern "C" {
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

// regclass and its kin sort by OID, and so differently at each site.
bool sorts_by_local_oid(Oid relid, const std::string& name) {
  return call([&] {
    const Oid declared = get_atttype(relid, get_attnum(relid, name.c_str()));
    if (!OidIsValid(declared)) return false;
    const Oid type = getBaseType(declared);
    return type != OIDOID && lookup_type_cache(type, TYPECACHE_BTREE_OPFAMILY)->btree_opintype == OIDOID;
  });
}

}  // namespace

std::vector<std::string> primary_key_of(Oid relid) {
  const OpenRelation table{relid, AccessShareLock};
  std::vector<std::string> key;
  for (const Oid id : indexes_of(table.get())) {
    const OpenRelation index{id, AccessShareLock};
    if (!index->rd_index->indisprimary) continue;
    for (int i = 0; i < index->rd_index->indnkeyatts; ++i) {
      key.emplace_back(NameStr(TupleDescAttr(table->rd_att, index->rd_index->indkey.values[i] - 1)->attname));
    }
  }
  return key;
}

std::optional<std::string> why_unsplittable(Oid relid, std::span<const std::string> key) {
  const OpenRelation table{relid, AccessShareLock};
  if (table->rd_rel->relkind == RELKIND_MATVIEW) return "it is a materialized view";
  for (const std::string& name : key) {
    if (sorts_by_local_oid(relid, name)) return fmt::format(R"(key column "{}" sorts differently at each node)", name);
  }
  return std::nullopt;
}

}  // namespace spindle::pg
