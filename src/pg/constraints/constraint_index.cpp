#include "pg/constraints/constraint_index.hpp"

#include <unordered_map>

#include "pg/base/names.hpp"
#include "pg/base/relation_changes.hpp"
#include "pg/catalog/tables.hpp"

extern "C" {
#include "access/stratnum.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/ruleutils.h"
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

bool spans_nodes(Relation table, Relation index) {
  const LayoutPtr record = recorded_layout(RelationGetRelid(table));
  const auto shared = [=](const std::string& name) { return conflicts_share_column(table, index, name); };
  return !record->placement().keyed() || !std::ranges::all_of(record->placement().key, shared);
}

uint64_t hash_of_definition(Relation index) {
  const PortableText portable;
  std::string_view text = call([=] { return pg_get_indexdef_string(RelationGetRelid(index)); });
  const std::string name = fmt::format("INDEX {} ON ", quoted_identifier(RelationGetRelationName(index)));
  if (const size_t start = text.find(name); start != std::string_view::npos) text.remove_prefix(start + name.size());
  return hash_bytes_extended(reinterpret_cast<const unsigned char*>(text.data()), static_cast<int>(text.size()), 0);
}

void describe_values(Relation table, Relation index, ConstraintIndex& described) {
  List* expressions = call([=] { return RelationGetIndexExpressions(index); });
  Bitmapset* used = nullptr;
  call([&] {
    pull_varattnos(as_node(expressions), 1, &used);
    pull_varattnos(as_node(RelationGetIndexPredicate(index)), 1, &used);
  });
  const std::span keys{index->rd_index->indkey.values, static_cast<size_t>(index->rd_index->indnkeyatts)};
  for (int next_expression = 0; const AttrNumber column : keys) {
    described.types.push_back(column != 0 ? TupleDescAttr(table->rd_att, column - 1)->atttypid : call([&] {
      return exprType(static_cast<Node*>(list_nth(expressions, next_expression++)));
    }));
  }
  const auto is_used = [=](int column) { return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, used); };
  for (int column = 1; column <= table->rd_att->natts; ++column) {
    if (TupleDescAttr(table->rd_att, column - 1)->attisdropped) continue;
    if (is_used(column) || is_used(InvalidAttrNumber) || std::ranges::count(keys, column) > 0) {
      described.columns.push_back(static_cast<AttrNumber>(column));
    }
  }
  described.codec.emplace(described.types);
}

// The hash of an enum, or of what may contain one, differs from site to site.
std::vector<HashedColumn> hashed_columns(Relation table, Relation index) {
  const FormData_pg_index& form = *index->rd_index;
  if (form.indisexclusion || !form.indimmediate || call([=] { return RelationGetIndexPredicate(index); }) != NIL)
    return {};
  std::vector<HashedColumn> columns;
  for (const AttrNumber attribute : std::span{form.indkey.values, static_cast<size_t>(form.indnkeyatts)}) {
    if (attribute <= 0) return {};
    const Form_pg_attribute column = TupleDescAttr(table->rd_att, attribute - 1);
    const Oid type = call([=] { return getBaseType(column->atttypid); });
    const bool is_scalar = call([=] { return get_typtype(type) == TYPTYPE_BASE && !type_is_array(type); });
    const TypeCacheEntry* known = call([=] { return lookup_type_cache(type, TYPECACHE_HASH_EXTENDED_PROC); });
    if (!is_scalar || RowCodec::renumbers(type) || known->hash_extended_proc == InvalidOid) return {};
    columns.push_back({attribute, column->attcollation, known->hash_opf, known->hash_extended_proc});
  }
  return columns;
}

ConstraintIndexPtr describe(Relation table, Relation index) {
  if (!index->rd_index->indisunique && !index->rd_index->indisexclusion) return nullptr;
  auto described = std::make_shared<ConstraintIndex>();
  described->spans_nodes = spans_nodes(table, index);
  described->deferrable = !index->rd_index->indimmediate;
  if (!described->spans_nodes && !described->deferrable) return nullptr;
  described->table = RelationGetRelid(table);
  described->id = RelationGetRelid(index);
  described->name = RelationGetRelationName(index);
  described->definition = hash_of_definition(index);
  described->exclusion = index->rd_index->indisexclusion;
  described->nulls_conflict = index->rd_index->indnullsnotdistinct;
  described->hashed = hashed_columns(table, index);
  describe_values(table, index, *described);
  return described;
}

auto& cache = *new std::unordered_map<Oid, ConstraintIndexes>;
uint64_t invalidations = 0;

void invalidate(Oid relid) {
  ++invalidations;
  std::erase_if(cache, [=](const auto& table) {
    return relid == InvalidOid || relid == table.first ||
           std::ranges::count(*table.second, relid, &ConstraintIndex::id) > 0;
  });
}

}  // namespace

std::optional<std::string> ConstraintIndex::entry_of(const Datum* values, const bool* nulls) const {
  if (!nulls_conflict && std::ranges::count(std::span{nulls, types.size()}, true) > 0) return std::nullopt;
  // A row has the same entry before it is stored and after, when its values may be compressed or packed.
  const OwnedContext scratch;
  const Scoped in{CurrentMemoryContext, scratch.get()};
  std::array<Datum, INDEX_MAX_KEYS> plain{};
  call([&] {
    for (size_t i = 0; i < types.size(); ++i) {
      const bool varies = !nulls[i] && get_typlen(types[i]) == -1;
      plain[i] = varies ? PointerGetDatum(PG_DETOAST_DATUM(values[i])) : values[i];
    }
  });
  core::Writer entry;
  codec->write(plain.data(), nulls, entry);
  return entry.take();
}

IndexValues ConstraintIndex::decode(std::string_view entry) const {
  IndexValues decoded;
  core::Reader bytes{entry};
  codec->read(bytes, decoded.values.data(), decoded.nulls.data());
  return decoded;
}

ConstraintIndexes constraint_indexes_of(Relation table) {
  if (const auto cached = cache.find(RelationGetRelid(table)); cached != cache.end()) return cached->second;
  if (static bool watching = false; !std::exchange(watching, true)) watch_relations(invalidate);
  const uint64_t invalidations_before = invalidations;
  auto found = std::make_shared<std::vector<ConstraintIndexPtr>>();
  for (const Oid id : indexes_of(table)) {
    const OpenRelation index{id, AccessShareLock};
    if (auto described = describe(table, index.get())) found->push_back(std::move(described));
  }
  if (invalidations == invalidations_before) cache.emplace(RelationGetRelid(table), found);
  return found;
}

ConstraintIndexPtr constraint_index(Relation table, Oid index) {
  const ConstraintIndexes indexes = constraint_indexes_of(table);
  const auto found = std::ranges::find(*indexes, index, &ConstraintIndex::id);
  return found != indexes->end() ? *found : nullptr;
}

ConstraintIndexPtr counterpart(Relation table, const IndexName& name) {
  const ConstraintIndexes indexes = constraint_indexes_of(table);
  auto found = std::ranges::find(*indexes, name.name, &ConstraintIndex::name);
  if (found == indexes->end()) found = std::ranges::find(*indexes, name.definition, &ConstraintIndex::definition);
  return found != indexes->end() ? *found : nullptr;
}

bool needs_check_at_origin(Relation table, List* assignments) {
  const auto may_change = [=](AttrNumber column) {
    return TupleDescAttr(table->rd_att, column - 1)->attgenerated != '\0' ||
           get_tle_by_resno(assignments, column) != nullptr;
  };
  const ConstraintIndexes indexes = constraint_indexes_of(table);
  return std::ranges::any_of(*indexes, [&](const ConstraintIndexPtr& index) {
    return index->deferrable || std::ranges::any_of(index->columns, may_change);
  });
}

std::vector<Oid> indexes_of(Relation table) {
  List* list = call([=] { return RelationGetIndexList(table); });
  std::vector<Oid> indexes(list_length(list));
  for (int i = 0; i < list_length(list); ++i) indexes[i] = list_nth_oid(list, i);
  list_free(list);
  return indexes;
}

}  // namespace spindle::pg
