#include "pg/growth/keys.hpp"

#include "pg/catalog/tables.hpp"

extern "C" {
#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

// The operator by which two rows conflict in one column of a unique or exclusion index.
Oid conflict_operator(Relation index, int column) {
  return call([=] {
    if (index->rd_index->indisexclusion) {
      Oid* operators = nullptr;
      Oid* functions = nullptr;
      uint16* strategies = nullptr;
      RelationGetExclusionInfo(index, &operators, &functions, &strategies);
      return operators[column];
    }
    if (index->rd_rel->relam != BTREE_AM_OID) return InvalidOid;
    const Oid type = index->rd_opcintype[column];
    return get_opfamily_member(index->rd_opfamily[column], type, type, BTEqualStrategyNumber);
  });
}

bool equal_under_both(Oid collation, Oid other) {
  const auto bytewise = [](Oid id) {
    return !OidIsValid(id) || call([=] { return get_collation_isdeterministic(id); });
  };
  return collation == other || (bytewise(collation) && bytewise(other));
}

bool conflicts_share_column(Relation table, Relation index, const std::string& name) {
  const AttrNumber attribute = call([&] { return get_attnum(RelationGetRelid(table), name.c_str()); });
  if (attribute <= 0) return false;
  const Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), attribute - 1);
  const Oid equality = call([=] { return lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR)->eq_opr; });
  for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); ++i) {
    if (index->rd_index->indkey.values[i] == attribute && conflict_operator(index, i) == equality &&
        equal_under_both(index->rd_indcollation[i], column->attcollation)) {
      return true;
    }
  }
  return false;
}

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

std::vector<Oid> indexes_of(Relation table) {
  const List* list = call([=] { return RelationGetIndexList(table); });
  std::vector<Oid> indexes(list_length(list));
  for (int i = 0; i < list_length(list); ++i) indexes[i] = list_nth_oid(list, i);
  return indexes;
}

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
  for (const Oid id : indexes_of(table.get())) {
    const OpenRelation index{id, AccessShareLock};
    if (!index->rd_index->indisunique && !index->rd_index->indisexclusion) continue;
    const auto shared = [&](const std::string& name) { return conflicts_share_column(table.get(), index.get(), name); };
    if (!key.empty() && std::ranges::all_of(key, shared)) continue;
    return fmt::format(R"({} "{}" {})", index->rd_index->indisexclusion ? "exclusion constraint" : "unique index",
                       RelationGetRelationName(index.get()),
                       key.empty() ? "cannot hold across nodes without a key" : "does not include the whole key");
  }
  return std::nullopt;
}

std::optional<std::string> why_unsplittable(Oid relid) {
  return why_unsplittable(relid, recorded_layout(relid)->placement().key);
}

}  // namespace spindle::pg
