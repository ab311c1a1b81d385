#include "pg/ddl/maintenance.hpp"

#include <fmt/ranges.h>

#include <list>

#include "pg/base/names.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/ddl/replay.hpp"
#include "pg/remote/connection.hpp"

extern "C" {
#include "catalog/index.h"
#include "commands/dbcommands.h"
#include "commands/defrem.h"
#include "utils/inval.h"
}

namespace spindle::pg {
namespace {

// Sessions at the other nodes. While they exist, no node joins or leaves.
class OtherNodes {
 public:
  // Connects to all, so that a node that is down stops the statement before it has changed anything.
  explicit OtherNodes(Node* statement) {
    call([this] { LockRelationIdForSession(&node_list_, RowShareLock); });
    const char* database = call([] { return get_database_name(MyDatabaseId); });
    for (const NodeEntry& node : node_entries()) {
      if (node.id != this_node()) sessions_.emplace_back(Address{node.name, node.url, database});
    }
    set({{"sd.propagate_ddl", "off"},
         {"sd.local_only", "on"},
         {"session_replication_role", "replica"},  // Event triggers have fired at the origin.
         {"client_min_messages", "error"},
         {"statement_timeout", "0"},
         {"default_transaction_read_only", "off"}});
    set(settings_for(statement));
    // These statements run users' code only as a restricted operation, which cannot change the role back.
    set({{"session_authorization", call([] { return GetUserNameFromId(GetUserId(), false); })}});
  }

  void set(const std::vector<Setting>& settings) {
    std::vector<std::string> calls;
    TextRow parameters;
    for (const Setting& setting : settings) {
      calls.push_back(
          fmt::format("pg_catalog.set_config(${}, ${}, false)", parameters.size() + 1, parameters.size() + 2));
      parameters.insert(parameters.end(), {setting.name, setting.value});
    }
    for (Connection& session : sessions_) session.query(fmt::format("SELECT {}", fmt::join(calls, ", ")), parameters);
  }

  void run(const std::string& sql) {
    // Index builds at this site wait for every older snapshot, and the other nodes' may be waiting for those.
    InvalidateCatalogSnapshot();
    for (Connection& session : sessions_) session.query(sql);
  }

  // After a failure, whose error matters more than those that follow from it.
  void try_to_run(const std::string& sql) {
    for (Connection& session : sessions_) {
      try {
        session.query(sql);
      } catch (const Error& error) {
        if (error.sqlstate() == ERRCODE_QUERY_CANCELED) throw;
      }
    }
  }

 private:
  LockRelId node_list_{dictionary_relation("node_entry"), MyDatabaseId};
  OnSuccess<std::function<void()>> unlock_{[this] { UnlockRelationIdForSession(&node_list_, RowShareLock); }};
  std::list<Connection> sessions_;
};

bool is_partitioned(const RangeVar* name) {
  const char kind = call([relid = find_relation(name)] { return get_rel_relkind(relid); });
  return kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_PARTITIONED_INDEX;
}

bool has_option(const List* options, std::string_view name) {
  for (DefElem* option : each<DefElem>(options)) {
    if (option->defname == name) return call([=] { return defGetBoolean(option); });
  }
  return false;
}

// Whether each site can build it on its own. Otherwise the rows may have to be gathered, under a lock.
bool holds_across_sites(const IndexStmt* index) {
  const Oid relid = find_relation(index->relation);
  if (!index->unique || storage_of(relid) == Storage::kOrdinary) return true;
  const std::vector<std::string> key = recorded_layout(relid)->placement().key;
  return !key.empty() && std::ranges::all_of(key, [=](const std::string& column) {
    for (const IndexElem* element : each<IndexElem>(index->indexParams)) {
      if (element->name != nullptr && element->name == column && element->collation == NIL && element->opclass == NIL) {
        return true;
      }
    }
    return false;
  });
}

std::string vacuum_without(const VacuumStmt* vacuum, const std::vector<int>& omitted) {
  std::vector<std::string> options{"VERBOSE false"};
  for (DefElem* option : each<DefElem>(vacuum->options)) {
    if (option->defname == std::string_view{"verbose"}) continue;
    std::string value = option->arg != nullptr ? call([=] { return defGetString(option); }) : "";
    if (option->arg != nullptr && IsA(option->arg, String)) value = quoted_literal(value);
    options.push_back(fmt::format("{} {}", quoted_identifier(option->defname), value));
  }
  std::vector<std::string> tables;
  for (int position = 0; const VacuumRelation* table : each<VacuumRelation>(vacuum->rels)) {
    const Oid relid = find_relation(table->relation);
    if (std::ranges::count(omitted, position++) > 0 || relid == InvalidOid) continue;
    std::vector<std::string> columns;
    for (Node* column : each(table->va_cols)) columns.push_back(quoted_identifier(strVal(column)));
    tables.push_back(fmt::format("{}{}{}", table->relation->inh ? "" : "ONLY ", RelationName::of(relid).quoted(),
                                 columns.empty() ? "" : fmt::format(" ({})", fmt::join(columns, ", "))));
  }
  return fmt::format("{} ({}) {}", vacuum->is_vacuumcmd ? "VACUUM" : "ANALYZE", fmt::join(options, ", "),
                     fmt::join(tables, ", "));
}

// The others get the index's definition, and so the name that was chosen here.
void build_index_elsewhere(Oid index, OtherNodes& others) {
  const TextRow row = run_sql_as_site(
      "SELECT regexp_replace(pg_get_indexdef(c.oid), ' INDEX ', ' INDEX CONCURRENTLY '), coalesce(spcname, '') "
      "FROM pg_class c LEFT JOIN pg_tablespace t ON t.oid = reltablespace WHERE c.oid = $1::oid",
      {std::to_string(index)})[0];
  const std::string name = RelationName::of(index).quoted();
  others.set({{"search_path", "pg_catalog"},
              {"standard_conforming_strings", "on"},
              {"default_tablespace", row[1].value_or("")}});
  try {
    others.run(row[0].value_or(""));
  } catch (const Error& error) {
    // As on one server, a failed build leaves an index that is not valid: the one here, and no other.
    if (error.sqlstate() != ERRCODE_DUPLICATE_TABLE) others.try_to_run("DROP INDEX CONCURRENTLY IF EXISTS " + name);
    call([=] {
      PushActiveSnapshot(GetTransactionSnapshot());
      index_set_state_flags(index, INDEX_DROP_CLEAR_VALID);
      CacheInvalidateRelcacheByRelid(IndexGetRelation(index, false));
      PopActiveSnapshot();
      CommitTransactionCommand();
      StartTransactionCommand();
    });
    throw;
  }
}

}  // namespace

bool commits_as_it_goes(const Statement& statement) {
  Node* tree = statement.tree();
  if (const auto* vacuum = NODE_AS(VacuumStmt, tree)) {
    return vacuum->is_vacuumcmd || !IsInTransactionBlock(statement.top_level());
  }
  if (const auto* cluster = NODE_AS(ClusterStmt, tree)) {
    return cluster->relation == nullptr || is_partitioned(cluster->relation);
  }
  if (const auto* reindex = NODE_AS(ReindexStmt, tree)) {
    return reindex->relation == nullptr || is_partitioned(reindex->relation) ||
           has_option(reindex->params, "concurrently");
  }
  if (const auto* index = NODE_AS(IndexStmt, tree)) return index->concurrent && holds_across_sites(index);
  const auto* drop = NODE_AS(DropStmt, tree);
  return drop != nullptr && drop->concurrent;
}

void run_node_by_node(const Statement& statement, const Reach& reach) {
  if (IsInTransactionBlock(statement.top_level())) return statement.run();  // Which refuses it.
  Node* tree = statement.tree();
  std::string sql = statement.text();
  if (const auto* vacuum = NODE_AS(VacuumStmt, tree)) sql = vacuum_without(vacuum, reach.own_objects);
  if (const auto* drop = NODE_AS(DropStmt, tree)) {
    const Oid index = find_relation(call([=] { return makeRangeVarFromNameList(linitial_node(List, drop->objects)); }));
    if (index == InvalidOid) return statement.run();
    sql = "DROP INDEX CONCURRENTLY IF EXISTS " + RelationName::of(index).quoted();
  }
  OtherNodes others{tree};
  const Effects effects;
  statement.run();
  // The statement may have left its snapshot in place, and it has no more use for it.
  while (ActiveSnapshotSet()) PopActiveSnapshot();
  call([] {
    CommitTransactionCommand();
    StartTransactionCommand();
  });
  if (!IsA(tree, IndexStmt)) return others.run(sql);
  for (const Oid index : effects.created({RELKIND_INDEX})) build_index_elsewhere(index, others);
}

}  // namespace spindle::pg
