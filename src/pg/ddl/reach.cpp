#include "pg/ddl/reach.hpp"

#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"

extern "C" {
#include "catalog/dependency.h"
#include "catalog/index.h"
#include "catalog/pg_proc.h"
#include "commands/dbcommands.h"
#include "tcop/utility.h"
}

namespace spindle::pg {
namespace {

constexpr std::string_view kExtensionName = "spindle";

Reach here_if(bool own) { return {own ? Reach::kHere : Reach::kEverywhere}; }

bool is_own(const RangeVar* name) { return is_own_relation(find_relation(name)); }

bool is_this_database(const char* name) {
  return call([=] { return get_database_oid(name, true); }) == MyDatabaseId;
}

bool is_temporary_schema(std::string_view name) {
  return name.starts_with("pg_temp") || name.starts_with("pg_toast_temp");
}

bool has_temporary_schema() {
  Oid schema = InvalidOid;
  Oid toast_schema = InvalidOid;
  GetTempNamespaceState(&schema, &toast_schema);
  return schema != InvalidOid;
}

// `name` is a relation's, followed by `trailing` more parts.
bool names_own_relation(Node* name, int trailing) {
  if (const auto* relation = NODE_AS(RangeVar, name)) return is_own(relation);
  List* parts = castNode(List, name);
  const int length = list_length(parts) - trailing;
  return length > 0 && is_own(call([=] { return makeRangeVarFromNameList(list_truncate(list_copy(parts), length)); }));
}

bool names_temporary_object(ObjectType type, Node* name) {
  if (!has_temporary_schema()) return false;
  return is_temporary(call([=] {
    Node* address = name;
    // GRANT names a type by a plain list.
    if ((type == OBJECT_TYPE || type == OBJECT_DOMAIN) && IsA(name, List)) {
      address = as_node(makeTypeNameFromNameList(castNode(List, name)));
    }
    Relation unused = nullptr;
    return get_object_address(type, address, &unused, AccessShareLock, true);
  }));
}

bool names_own_object(ObjectType type, Node* name) {
  switch (type) {
    case OBJECT_TABLESPACE:
    case OBJECT_LARGEOBJECT:
    case OBJECT_PUBLICATION:
    case OBJECT_SUBSCRIPTION:
      return true;
    case OBJECT_DATABASE:
      return !is_this_database(strVal(name));
    case OBJECT_SCHEMA:
      return is_temporary_schema(strVal(name));
    case OBJECT_EXTENSION:
      return strVal(name) == kExtensionName;
    case OBJECT_TABLE:
    case OBJECT_INDEX:
    case OBJECT_SEQUENCE:
    case OBJECT_VIEW:
    case OBJECT_MATVIEW:
    case OBJECT_FOREIGN_TABLE:
      return names_own_relation(name, 0);
    case OBJECT_COLUMN:
    case OBJECT_TABCONSTRAINT:
    case OBJECT_TRIGGER:
    case OBJECT_RULE:
    case OBJECT_POLICY:
      return names_own_relation(name, 1);
    case OBJECT_AGGREGATE:
    case OBJECT_FUNCTION:
    case OBJECT_PROCEDURE:
    case OBJECT_ROUTINE:
    case OBJECT_OPERATOR:
    case OBJECT_TYPE:
    case OBJECT_DOMAIN:
    case OBJECT_DOMCONSTRAINT:
    case OBJECT_COLLATION:
    case OBJECT_STATISTIC_EXT:
      return names_temporary_object(type, name);
    default:
      return false;
  }
}

Reach reach_of_list(ObjectType type, const List* names) {
  Reach reach;
  for (int position = 0; Node * name : each(names)) {
    if (const auto* entry = NODE_AS(VacuumRelation, name)) name = as_node(entry->relation);
    if (names_own_object(type, name)) reach.own_objects.push_back(position);
    ++position;
  }
  if (names == NIL || std::ssize(reach.own_objects) < list_length(names)) reach.kind = Reach::kEverywhere;
  return reach;
}

Reach reach_of_drop(const DropStmt* drop) {
  Reach reach = reach_of_list(drop->removeType, drop->objects);
  if (drop->removeType == OBJECT_EXTENSION && reach.kind != Reach::kHere && !reach.own_objects.empty()) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "cannot drop extension \"spindle\" together with others"}.hint(
        "Drop it in a statement of its own.");
  }
  return reach;
}

// For the statements that name either a relation or some other object.
Reach reach_of_either(ObjectType type, const RangeVar* relation, Node* object) {
  if (relation != nullptr) return here_if(is_own(relation));
  if (object != nullptr && IsA(object, String)) return here_if(names_own_object(type, object));
  if (type == OBJECT_TABLESPACE || type == OBJECT_LARGEOBJECT || type == OBJECT_DATABASE) return {Reach::kHere};
  return {Reach::kLikeItsObject};
}

// The existing relation that a statement is about, or null.
const RangeVar* subject_of(Node* tree) {
  if (const auto* stmt = NODE_AS(AlterTableStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(AlterSeqStmt, tree)) return stmt->sequence;
  if (const auto* stmt = NODE_AS(IndexStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(RuleStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(CreateTrigStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(CreatePolicyStmt, tree)) return stmt->table;
  if (const auto* stmt = NODE_AS(AlterPolicyStmt, tree)) return stmt->table;
  if (const auto* stmt = NODE_AS(RefreshMatViewStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(ReindexStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(ClusterStmt, tree)) return stmt->relation;
  if (const auto* stmt = NODE_AS(CreateStatsStmt, tree)) {
    auto* first = static_cast<Node*>(linitial(stmt->relations));
    return NODE_AS(RangeVar, first);
  }
  return nullptr;
}

Reach reach_of_new_table(const RangeVar* name, bool stands_alone) {
  if (name->relpersistence == RELPERSISTENCE_TEMP || (settings.local_only && stands_alone)) return {Reach::kHere};
  return {Reach::kLikeItsObject};
}

// A function's signature, or a domain's base. The object is dropped with any of them.
std::vector<Oid> types_that_define(const ObjectAddress& object) {
  if (object.classId == TypeRelationId) {
    const Oid base = call([&] { return getBaseType(object.objectId); });
    return base != object.objectId ? std::vector{base} : std::vector<Oid>{};
  }
  if (object.classId != ProcedureRelationId) return {};
  Oid* arguments = nullptr;
  int count = 0;
  std::vector types{call([&] { return get_func_signature(object.objectId, &arguments, &count); })};
  types.insert(types.end(), arguments, arguments + count);
  return types;
}

}  // namespace

bool may_reach_other_sites(Node* tree) {
  switch (nodeTag(tree)) {
    case T_TruncateStmt:
    case T_LockStmt:
    case T_VacuumStmt:
    case T_ReindexStmt:
      return true;
    case T_ExplainStmt:
      return IsA(castNode(ExplainStmt, tree)->query, Query) &&
             castNode(Query, castNode(ExplainStmt, tree)->query)->commandType == CMD_UTILITY;
    case T_CreatedbStmt:
    case T_DropdbStmt:
    case T_AlterDatabaseStmt:
    case T_AlterDatabaseRefreshCollStmt:
    case T_CreateTableSpaceStmt:
    case T_DropTableSpaceStmt:
    case T_AlterTableSpaceOptionsStmt:
    case T_AlterSystemStmt:
    case T_CreatePublicationStmt:
    case T_AlterPublicationStmt:
    case T_CreateSubscriptionStmt:
    case T_AlterSubscriptionStmt:
    case T_DropSubscriptionStmt:
    case T_ExecuteStmt:  // What it executes comes through the hook by itself.
      return false;
    default:
      // PostgreSQL keeps the list of what is DDL, for log_statement.
      return !IsA(tree, PrepareStmt) && call([=] { return GetCommandLogLevel(tree); }) == LOGSTMT_DDL;
  }
}

Reach reach_of(Node* tree) {
  if (const RangeVar* subject = subject_of(tree)) return here_if(is_own(subject));
  if (const auto* stmt = NODE_AS(AlterDatabaseSetStmt, tree)) return here_if(!is_this_database(stmt->dbname));
  if (const auto* stmt = NODE_AS(AlterRoleSetStmt, tree)) {
    return here_if(stmt->database != nullptr && !is_this_database(stmt->database));
  }
  if (const auto* stmt = NODE_AS(DropStmt, tree)) return reach_of_drop(stmt);
  if (const auto* stmt = NODE_AS(GrantStmt, tree)) {
    return reach_of_list(stmt->targtype == ACL_TARGET_OBJECT ? stmt->objtype : OBJECT_SCHEMA, stmt->objects);
  }
  if (const auto* stmt = NODE_AS(LockStmt, tree); stmt != nullptr && stmt->mode <= RowExclusiveLock) {
    return {Reach::kHere};  // Whatever conflicts with these modes is taken at every site, so also at this one.
  }
  if (const auto* stmt = NODE_AS(ReindexStmt, tree)) {
    return here_if(stmt->kind == REINDEX_OBJECT_SCHEMA && is_temporary_schema(stmt->name));
  }
  if (List** relations = object_list(tree)) return reach_of_list(OBJECT_TABLE, *relations);
  if (const auto* stmt = NODE_AS(CommentStmt, tree)) return here_if(names_own_object(stmt->objtype, stmt->object));
  if (const auto* stmt = NODE_AS(SecLabelStmt, tree)) return here_if(names_own_object(stmt->objtype, stmt->object));
  if (const auto* stmt = NODE_AS(RenameStmt, tree)) {
    return reach_of_either(stmt->renameType, stmt->relation, stmt->object);
  }
  if (const auto* stmt = NODE_AS(AlterOwnerStmt, tree)) {
    return reach_of_either(stmt->objectType, stmt->relation, stmt->object);
  }
  if (const auto* stmt = NODE_AS(AlterObjectSchemaStmt, tree)) {
    return reach_of_either(stmt->objectType, stmt->relation, stmt->object);
  }
  if (const auto* stmt = NODE_AS(AlterObjectDependsStmt, tree)) {
    return reach_of_either(stmt->objectType, stmt->relation, stmt->object);
  }
  if (const auto* stmt = NODE_AS(CreateExtensionStmt, tree)) return here_if(stmt->extname == kExtensionName);
  if (const auto* stmt = NODE_AS(AlterExtensionStmt, tree)) return here_if(stmt->extname == kExtensionName);
  if (const auto* stmt = NODE_AS(AlterExtensionContentsStmt, tree)) return here_if(stmt->extname == kExtensionName);
  if (const auto* stmt = NODE_AS(CreateStmt, tree)) {
    return reach_of_new_table(stmt->relation, stmt->partspec == nullptr && stmt->inhRelations == NIL);
  }
  if (const auto* stmt = NODE_AS(CreateTableAsStmt, tree)) return reach_of_new_table(stmt->into->rel, true);
  if (IsA(tree, DropOwnedStmt) || IsA(tree, ReassignOwnedStmt) || IsA(tree, AlterTableMoveAllStmt)) {
    return {Reach::kEverywhere};
  }
  return {Reach::kLikeItsObject};
}

List** object_list(Node* tree) {
  if (auto* stmt = NODE_AS(DropStmt, tree)) return &stmt->objects;
  if (auto* stmt = NODE_AS(GrantStmt, tree)) return &stmt->objects;
  if (auto* stmt = NODE_AS(TruncateStmt, tree)) return &stmt->relations;
  if (auto* stmt = NODE_AS(LockStmt, tree)) return &stmt->relations;
  if (auto* stmt = NODE_AS(VacuumStmt, tree)) return &stmt->rels;
  return nullptr;
}

bool is_own_relation(Oid relid) {
  if (relid < FirstNormalObjectId) return false;
  if (call([=] { return get_rel_persistence(relid); }) == RELPERSISTENCE_TEMP) return true;
  const char kind = call([=] { return get_rel_relkind(relid); });
  if (kind == RELKIND_INDEX || kind == RELKIND_SEQUENCE) {
    const Oid table = call([=] {
      if (kind == RELKIND_INDEX) return IndexGetRelation(relid, true);
      Oid owner = InvalidOid;
      int32 column = 0;
      if (!sequenceIsOwned(relid, DEPENDENCY_AUTO, &owner, &column)) {
        sequenceIsOwned(relid, DEPENDENCY_INTERNAL, &owner, &column);
      }
      return owner;
    });
    return is_own_relation(table);
  }
  return (kind == RELKIND_RELATION || kind == RELKIND_MATVIEW) && storage_of(relid) == Storage::kOrdinary &&
         call([=] { return getExtensionOfObject(RelationRelationId, relid); }) == InvalidOid;
}

bool is_temporary(const ObjectAddress& object) {
  if (object.objectId == InvalidOid || !is_objectclass_supported(object.classId)) return false;
  return call([&] { return isAnyTempNamespace(get_object_namespace(&object)); }) ||
         std::ranges::any_of(types_that_define(object), [](Oid type) {
           return is_temporary({TypeRelationId, type, 0});
         });
}

Oid find_relation(const RangeVar* name) {
  return call([=] { return RangeVarGetRelid(name, NoLock, true); });
}

}  // namespace spindle::pg
