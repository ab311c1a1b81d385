#include "pg/ddl/key_upkeep.hpp"

#include "pg/base/names.hpp"
#include "pg/base/sql.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/compat.hpp"
#include "pg/ddl/locking.hpp"
#include "pg/growth/keys.hpp"
#include "pg/growth/reshape.hpp"
#include "pg/remote/placements.hpp"

extern "C" {
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "parser/parse_type.h"
#include "utils/typcache.h"
}

namespace spindle::pg {
namespace {

using Key = std::vector<std::string>;

void lock_exclusively(Oid relid) { lock_everywhere({&relid, 1}, AccessExclusiveLock); }

// Every site's record has the current key.
Key key_of(Oid relid) { return recorded_layout(relid)->placement().key; }
bool key_is_declared(Oid relid) { return recorded_layout(relid)->placement().key_declared; }
bool in_key(Oid relid, const char* column) { return std::ranges::count(key_of(relid), column) > 0; }
bool is_split(Oid relid) { return latest_placement(relid).nodes().size() > 1; }

// The scalable tables whose columns change with this relation's: itself, its heirs, and the tables of its type.
std::vector<Oid> tables_under(Oid relid) {
  std::vector<Oid> tables;
  const auto add_with_heirs = [&](Oid root) {
    const List* heirs = call([=] { return find_all_inheritors(root, NoLock, nullptr); });
    for (int i = 0; i < list_length(heirs); ++i) {
      if (storage_of(list_nth_oid(heirs, i)) != Storage::kOrdinary) tables.push_back(list_nth_oid(heirs, i));
    }
  };
  add_with_heirs(relid);
  if (call([=] { return get_rel_relkind(relid); }) != RELKIND_COMPOSITE_TYPE) return tables;
  for (const TextRow& typed : run_sql_as_site("SELECT oid FROM pg_class WHERE reloftype = $1::oid",
                                              {std::to_string(call([=] { return get_rel_type_id(relid); }))})) {
    add_with_heirs(static_cast<Oid>(std::stoul(typed[0].value_or(""))));
  }
  return tables;
}

// Spares the usual ADD COLUMN a look at every table's key.
bool is_used(Oid type) {
  return !run_sql_as_site(
              "SELECT FROM pg_type t JOIN pg_depend ON refobjid IN (t.oid, typarray) "
              "WHERE t.oid = $1::oid AND refclassid = 'pg_type'::regclass AND deptype = 'n' LIMIT 1",
              {std::to_string(type)})
              .empty();
}

bool can_be_key(Oid relid, const Key& columns) {
  return std::ranges::all_of(columns, [=](const std::string& name) {
    return call([&] {
      const AttrNumber column = get_attnum(relid, name.c_str());
      return column > 0 && lookup_type_cache(get_atttype(relid, column), TYPECACHE_CMP_PROC)->cmp_proc != InvalidOid;
    });
  });
}

// Whether values of `outer` are written with values of `inner` in them.
bool is_made_of(Oid outer, Oid inner) {
  if (outer < FirstNormalObjectId) return false;
  outer = getBaseType(outer);
  if (outer == inner) return true;
  if (const Oid table = get_typ_typrelid(outer)) {
    TupleDesc fields = lookup_rowtype_tupdesc_copy(get_rel_type_id(table), -1);
    for (int i = 0; i < fields->natts; ++i) {
      if (is_made_of(TupleDescAttr(fields, i)->atttypid, inner)) return true;
    }
  }
  return is_made_of(get_element_type(outer), inner) || is_made_of(get_range_subtype(outer), inner) ||
         is_made_of(get_multirange_range(outer), inner);
}

// Whether every value and every bound keeps its text and its place in the order.
bool only_widens(Oid relid, const AlterTableCmd* command) {
  const auto* column = castNode(ColumnDef, command->def);
  if (column->raw_default != nullptr || column->collClause != nullptr) return false;
  return call([=] {
    Oid from = InvalidOid;
    Oid to = InvalidOid;
    Oid collation = InvalidOid;
    int32 from_length = -1;
    int32 to_length = -1;
    get_atttypetypmodcoll(relid, get_attnum(relid, command->name), &from, &from_length, &collation);
    typenameTypeIdAndMod(nullptr, column->typeName, &to, &to_length);
    const auto is_integer = [](Oid type) { return type == INT2OID || type == INT4OID || type == INT8OID; };
    const auto is_text = [](Oid type) { return type == TEXTOID || type == VARCHAROID; };
    if (is_integer(from) && is_integer(to)) return get_typlen(to) >= get_typlen(from);
    return is_text(from) && is_text(to) && collation == get_typcollation(to) &&
           (to_length < 0 || (from_length >= 0 && to_length >= from_length));
  });
}

// The columns of ADD PRIMARY KEY, unless the statement also changes columns.
Key added_primary_key(const AlterTableStmt* statement) {
  Key key;
  for (const AlterTableCmd* command : each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype == AT_AlterColumnType || command->subtype == AT_DropColumn) return {};
    const auto* constraint = NODE_AS(Constraint, command->def);
    if (constraint == nullptr || constraint->contype != CONSTR_PRIMARY) continue;
    for (Node* column : each(constraint->keys)) key.emplace_back(strVal(column));
  }
  return key;
}

bool inherits_primary_key(Oid relid, Oid subject, const RangeVar* written) {
  return relid == subject || (written->inh && call([=] { return get_rel_relispartition(relid); }));
}

}  // namespace

void KeyUpkeep::gather(Oid relid, const std::string& reason) {
  lock_exclusively(relid);
  if (is_split(relid)) {
    notices_.push_back(fmt::format(R"(moved all rows of "{}" to one node: {})", RelationName::of(relid).name, reason));
  }
  gather_table(relid);
}

void KeyUpkeep::gather_tables_keyed_by(Oid type) {
  if (!is_used(type)) return;
  for (const Oid relid : scalable_tables()) {
    const LayoutPtr layout = recorded_layout(relid);
    const auto uses_type = [=](const KeyColumn& column) { return call([&] { return is_made_of(column.type, type); }); };
    if (std::ranges::any_of(layout->key(), uses_type)) gather(relid, "the type of its key changes");
  }
}

void KeyUpkeep::prepare_new_type(Oid relid, const AlterTableCmd* command) {
  if (!in_key(relid, command->name) || only_widens(relid, command)) return;
  gather(relid, "the type of its key changes");
  if (key_is_declared(relid)) suspended_keys_[relid] = key_of(relid);
  rekey_table(relid, {}, false);  // The new type may have no order.
}

void KeyUpkeep::prepare_alter_table(const AlterTableStmt* statement, Oid subject, bool rows_needed_here) {
  std::vector<const AlterTableCmd*> new_types;
  bool changes_fields = false;
  for (const AlterTableCmd* command : each<AlterTableCmd>(statement->cmds)) {
    if (command->subtype == AT_AlterColumnType) new_types.push_back(command);
    changes_fields = changes_fields || command->subtype == AT_AddColumn || command->subtype == AT_DropColumn;
  }
  if (changes_fields) gather_tables_keyed_by(call([=] { return get_rel_type_id(subject); }));
  const Key primary_key = added_primary_key(statement);
  if (!rows_needed_here && new_types.empty() && primary_key.empty()) return;

  for (const Oid relid : tables_under(subject)) {
    if (rows_needed_here) {
      lock_exclusively(relid);
      gather_table_at(relid, this_node());
      borrowed_.push_back(relid);
    }
    for (const AlterTableCmd* command : new_types) prepare_new_type(relid, command);
    // Gathered first, the rows are indexed once, and no duplicate needs seeking across nodes.
    if (!primary_key.empty() && inherits_primary_key(relid, subject, statement->relation) && !key_is_declared(relid) &&
        can_be_key(relid, primary_key) && !why_unsplittable(relid, primary_key)) {
      lock_exclusively(relid);
      rekey_table(relid, primary_key, false);
    }
  }
}

void KeyUpkeep::prepare_rename(const RenameStmt* statement) {
  if (statement->renameType != OBJECT_COLUMN && statement->renameType != OBJECT_ATTRIBUTE) return;
  const Oid subject = call([=] {
    return RangeVarGetRelidExtended(statement->relation, AccessExclusiveLock, RVR_MISSING_OK,
                                    RangeVarCallbackOwnsRelation, nullptr);
  });
  if (subject == InvalidOid) return;
  for (const Oid relid : tables_under(subject)) {
    if (!in_key(relid, statement->subname)) continue;
    lock_exclusively(relid);
    core::Placement& placement = respelled_[relid] = latest_placement(relid);
    std::ranges::replace(placement.key, std::string{statement->subname}, std::string{statement->newname});
  }
}

void KeyUpkeep::prepare_enum_change(const AlterEnumStmt* statement) {
  if (statement->oldVal == nullptr) return;
  const Oid type = call([=] { return typenameTypeId(nullptr, makeTypeNameFromNameList(statement->typeName)); });
  if (!call([=] { return compat::owns_type(type); })) return;  // The statement will say so.
  for (const Oid relid : scalable_tables()) {
    const LayoutPtr layout = recorded_layout(relid);
    for (size_t column = 0; column < layout->key().size(); ++column) {
      const Oid column_type = layout->key()[column].type;
      if (!call([=] { return is_made_of(column_type, type); })) continue;
      if (call([=] { return getBaseType(column_type); }) != type) {
        gather(relid, "a label within its key changes");
        respelled_.erase(relid);
        break;
      }
      lock_exclusively(relid);
      for (core::Segment& segment : respelled_.try_emplace(relid, latest_placement(relid)).first->second.segments) {
        if (!segment.lower.empty() && segment.lower[column] == statement->oldVal) {
          segment.lower[column] = statement->newVal;
        }
      }
    }
  }
}

void KeyUpkeep::release_column(Oid relid, AttrNumber column) {
  if (!in_key(relid, call([=] { return get_attname(relid, column, false); }))) return;
  lock_exclusively(relid);
  rekey_table(relid, {}, false);
}

void KeyUpkeep::finish(const Effects& effects) {
  for (auto& [relid, placement] : respelled_) republish(relid, std::move(placement));
  for (const auto& [relid, key] : suspended_keys_) {
    if (can_be_key(relid, key)) rekey_table(relid, key, true);
  }
  for (const Oid relid : effects.reshaped_tables()) {
    const Key wanted = primary_key_of(relid);
    if (key_is_declared(relid) || wanted == key_of(relid)) continue;
    lock_exclusively(relid);
    if (const auto reason = why_unsplittable(relid, wanted)) gather(relid, *reason);
    rekey_table(relid, wanted, false);
  }
  for (const Oid relid : borrowed_) hand_over_if_client(relid);
  for (const std::string& notice : notices_) {
    call([&] { ereport(NOTICE, errmsg("%s", notice.c_str())); });
  }
}

void republish(Oid relid, core::Placement placement) {
  const std::vector<NodeId> nodes = all_nodes();
  placement.advance(nodes);
  publish_placement(relid, placement, nodes);
}

void hand_over_if_client(Oid relid) {
  if (!node_entry(this_node()).takes_segments()) gather_table_at(relid, latest_placement(relid).home);
}

}  // namespace spindle::pg
