// sd_alter_table, which locks and gives way as a schema change does.
#include "pg/base/names.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/ddl/locking.hpp"
#include "pg/growth/keys.hpp"
#include "pg/growth/locks.hpp"
#include "pg/growth/reshape.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "tcop/utility.h"
#include "utils/array.h"
}

namespace spindle::pg {
namespace {

enum Argument : uint8_t { kTable, kCapacity, kKey, kCopies, kParity };

using ColumnNames = std::vector<std::string>;

const Service kLockChanges{"ddl.lock_changes", [](core::Reader& request, core::Writer& reply) {
                             const Oid relid = request.get<RelationName>().resolve(AccessShareLock);
                             lock_changes(relid);
                             reply.put(recorded_layout(relid)->placement());
                           }};

Error invalid(std::string message) { return {ERRCODE_INVALID_PARAMETER_VALUE, std::move(message)}; }

ColumnNames column_names(Datum array) {
  Datum* values = nullptr;
  bool* nulls = nullptr;
  int count = 0;
  call(
      [&] { deconstruct_array(DatumGetArrayTypeP(array), TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, &count); });
  if (count > INDEX_MAX_KEYS) throw invalid(fmt::format("a key can have at most {} columns", INDEX_MAX_KEYS));
  ColumnNames names;
  for (int i = 0; i < count; ++i) {
    if (nulls[i]) throw invalid("a key column's name cannot be null");
    std::string name = text_of(values[i]);
    if (std::ranges::count(names, name) > 0) throw invalid(fmt::format("column \"{}\" appears twice in the key", name));
    names.push_back(std::move(name));
  }
  return names;
}

void check_owner(Oid relid) {
  const RelationName name = RelationName::of(relid);
  if (!call([=] { return compat::owns_relation(relid); })) {
    throw Error{ERRCODE_INSUFFICIENT_PRIVILEGE, fmt::format("must be owner of table {}", name.name)};
  }
}

// The table itself, or the leaves of a partitioned one.
std::vector<Oid> scalable_tables_of(Oid relid) {
  check_owner(relid);
  const auto is_partitioned = [](Oid id) {
    return call([=] { return get_rel_relkind(id); }) == RELKIND_PARTITIONED_TABLE;
  };
  if (!is_partitioned(relid)) {
    if (storage_of(relid) != Storage::kOrdinary) return {relid};
    throw Error{ERRCODE_WRONG_OBJECT_TYPE, fmt::format("\"{}\" is not a scalable table", RelationName::of(relid).name)};
  }
  const List* family = call([=] { return find_all_inheritors(relid, NoLock, nullptr); });
  std::vector<Oid> leaves;
  for (int i = 0; i < list_length(family); ++i) {
    if (storage_of(list_nth_oid(family, i)) != Storage::kOrdinary) leaves.push_back(list_nth_oid(family, i));
  }
  std::ranges::for_each(leaves, check_owner);
  return leaves;
}

void check_key(Relation table, const ColumnNames& key) {
  const Layout layout{RelationGetRelid(table), {.key = key, .segments = {{}}}};
  for (const KeyColumn& column : layout.key()) {
    const Form_pg_attribute attribute = TupleDescAttr(table->rd_att, column.attribute - 1);
    if (attribute->attgenerated != '\0' && attribute->attgenerated != ATTRIBUTE_GENERATED_STORED) {
      throw invalid(fmt::format("key column \"{}\" is virtual", NameStr(attribute->attname)));
    }
  }
}

void set_key(Oid relid, const ColumnNames& declared) {
  lock_everywhere({&relid, 1}, AccessExclusiveLock);
  {
    const OpenRelation table{relid, AccessExclusiveLock};
    call([&] { CheckTableNotInUse(table.get(), "sd_alter_table"); });
    check_key(table.get(), declared);
  }
  const ColumnNames key = declared.empty() ? primary_key_of(relid) : declared;
  if (core::Placement placement = latest_placement(relid); placement.key == key) {
    placement.key_declared = !declared.empty();
    placement.advance({});
    return publish_placement(relid, placement, all_nodes());
  }
  rekey_table(relid, key, !declared.empty());
  if (const auto reason = why_unsplittable(relid, key)) {
    const Error notice{ERRCODE_SUCCESSFUL_COMPLETION,
                       fmt::format("table \"{}\" will not be split: {}", RelationName::of(relid).name, *reason)};
    call([&] { notice.report(NOTICE); });
  }
}

void set_capacity(Oid relid, int64_t capacity) {
  core::Placement placement = recorded_layout(relid)->placement();
  // The home may move before its lock is ours.
  for (std::optional<NodeId> locked; locked != placement.home;) {
    locked = placement.home;
    placement = core::decode<core::Placement>(kLockChanges.call(*locked, core::encode(RelationName::of(relid))));
  }
  placement.capacity = capacity;
  placement.advance({});
  // The holders too: by the age of its record, a node tells a lowered capacity from ascending keys.
  std::vector<NodeId> nodes = placement.nodes();
  if (!placement.holds_rows(placement.home)) nodes.push_back(placement.home);
  publish_placement(relid, placement, nodes);
}

void check_protection(std::optional<int> copies, std::optional<int> parity) {
  if (copies && *copies < 1) throw invalid("copies must be at least 1");
  if (parity && *parity < 0) throw invalid("parity cannot be negative");
  if (copies.value_or(1) != 1) throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "more than one copy is not supported"};
  if (parity.value_or(0) != 0) throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "parity is not supported"};
}

void alter_table(FunctionCallInfo fcinfo) {
  if (PG_ARGISNULL(kTable)) throw Error{ERRCODE_NULL_VALUE_NOT_ALLOWED, "the table cannot be null"};
  call([] { PreventCommandIfReadOnly("sd_alter_table()"); });
  const std::vector<Oid> tables = scalable_tables_of(PG_GETARG_OID(kTable));
  const auto number = [&](Argument i) { return PG_ARGISNULL(i) ? std::nullopt : std::optional{PG_GETARG_INT32(i)}; };
  check_protection(number(kCopies), number(kParity));
  if (!PG_ARGISNULL(kCapacity) && PG_GETARG_INT64(kCapacity) < 2) throw invalid("capacity must be at least 2");
  retry_until_unblocked(nullptr, [&] {
    for (const Oid relid : tables) {
      if (!PG_ARGISNULL(kKey)) set_key(relid, column_names(PG_GETARG_DATUM(kKey)));
      if (!PG_ARGISNULL(kCapacity)) set_capacity(relid, PG_GETARG_INT64(kCapacity));
    }
  });
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_alter_table) {
  spindle::pg::alter_table(fcinfo);
  PG_RETURN_VOID();
}
