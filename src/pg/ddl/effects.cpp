#include "pg/ddl/effects.hpp"

#include "pg/base/names.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"

extern "C" {
#include "catalog/index.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_namespace.h"
}

namespace spindle::pg {
namespace {

object_access_hook_type next_access_hook = nullptr;

void add_once(std::vector<Oid>& list, Oid object) {
  if (std::ranges::find(list, object) == list.end()) list.push_back(object);
}

// 0 if the relation is gone, temporary, or part of another's out-of-line storage.
char lasting_kind(Oid relid) {
  return call([=] {
    const char kind = get_rel_relkind(relid);
    const bool lasts = kind != 0 && get_rel_persistence(relid) != RELPERSISTENCE_TEMP &&
                       get_rel_namespace(relid) != PG_TOAST_NAMESPACE;
    return lasts ? kind : '\0';
  });
}

bool lies_in_schemas(Oid catalog) {
  return is_objectclass_supported(catalog) && get_object_attnum_namespace(catalog) != InvalidAttrNumber;
}

Oid table_of_index(Oid index) {
  return call([=] { return IndexGetRelation(index, true); });
}

// Also where DDL is not propagated: a record must not outlive its table, whose OID may be used again.
void forget_if_scalable(Oid relid) {
  if (lasting_kind(relid) != 0 && is_scalable_database() && storage_of(relid) != Storage::kOrdinary) {
    forget_table(relid);
  }
}

}  // namespace

void Effects::install() { next_access_hook = std::exchange(object_access_hook, on_access); }

void Effects::on_access(ObjectAccessType access, Oid catalog, Oid object, int column, void* argument) {
  if (next_access_hook != nullptr) next_access_hook(access, catalog, object, column, argument);
  if (access == OAT_NAMESPACE_SEARCH || access == OAT_FUNCTION_EXECUTE) return;
  entry([=] {
    if (current_ != nullptr) current_->note(access, {catalog, object, column});
    if (access == OAT_DROP && catalog == RelationRelationId && column == 0) forget_if_scalable(object);
  });
}

void Effects::note(ObjectAccessType access, const ObjectAddress& object) {
  none_ = false;
  if (!new_subject_ && !old_subject_is_temporary_.has_value() && lies_in_schemas(object.classId)) {
    if (access == OAT_POST_CREATE) {
      new_subject_ = object;
    } else {
      old_subject_is_temporary_ = is_temporary(object);
    }
  }
  if (object.classId == ConstraintRelationId && access != OAT_DROP) add_once(changed_constraints_, object.objectId);
  if (object.classId != RelationRelationId) return;
  if (access == OAT_POST_CREATE && object.objectSubId == 0) created_.push_back(object.objectId);
  if (access == OAT_TRUNCATE) add_once(truncated_, object.objectId);
  if (access == OAT_DROP) note_dropped_relation(object.objectId, static_cast<AttrNumber>(object.objectSubId));
}

void Effects::note_dropped_relation(Oid relid, AttrNumber column) {
  const char kind = lasting_kind(relid);
  if (kind == 0) return;
  if (kind == RELKIND_INDEX) {
    // Not in the summary: a failed CREATE INDEX CONCURRENTLY leaves its index at one site only.
    add_once(reshaped_, table_of_index(relid));
  } else if (column != 0) {
    add_once(reshaped_, relid);
    if (before_column_drop && storage_of(relid) != Storage::kOrdinary) before_column_drop(relid, column);
  } else if (kind != RELKIND_SEQUENCE && !is_own_relation(relid)) {
    dropped_.push_back(RelationName::of(relid).quoted());
  }
}

bool Effects::subject_is_temporary() const {
  return new_subject_ ? is_temporary(*new_subject_) : old_subject_is_temporary_.value_or(false);
}

std::vector<Oid> Effects::created(std::initializer_list<char> kinds) const {
  std::vector<Oid> found = created_;
  std::erase_if(found, [&](Oid relid) { return std::ranges::find(kinds, lasting_kind(relid)) == kinds.end(); });
  return found;
}

std::vector<Oid> Effects::reshaped_tables() const {
  std::vector<Oid> tables = reshaped_;
  for (const Oid index : created({RELKIND_INDEX})) add_once(tables, table_of_index(index));
  // ADD PRIMARY KEY USING INDEX makes a constraint and no index.
  for (const Oid constraint : changed_constraints_) {
    const Oid index = call([=] { return get_constraint_index(constraint); });
    if (index != InvalidOid) add_once(tables, table_of_index(index));
  }
  std::erase_if(tables, [](Oid relid) { return lasting_kind(relid) == 0 || storage_of(relid) == Storage::kOrdinary; });
  return tables;
}

std::vector<std::string> Effects::summary() const {
  std::vector<std::string> lines;
  for (const Oid relid : created_) {
    if (lasting_kind(relid) != 0) lines.push_back("creates " + RelationName::of(relid).quoted());
  }
  for (const std::string& name : dropped_) lines.push_back("drops " + name);
  std::ranges::sort(lines);
  return lines;
}

void forget_table_turned_view(Node* statement) {
  const auto* rule = NODE_AS(RuleStmt, statement);
  if (rule != nullptr && rule->event == CMD_SELECT) forget_if_scalable(find_relation(rule->relation));
}

}  // namespace spindle::pg
