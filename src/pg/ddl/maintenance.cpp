#include "pg/ddl/maintenance.hpp"

#include <fmt/ranges.h>

#include "pg/base/names.hpp"
#include "pg/compat.hpp"
#include "pg/constraints/filter_builds.hpp"
#include "pg/ddl/concurrent_index.hpp"
#include "pg/ddl/node_sessions.hpp"
#include "pg/ddl/statistics.hpp"
#include "pg/ddl/unique_indexes.hpp"

extern "C" {
#include "commands/defrem.h"
}

namespace spindle::pg {
namespace {

bool is_partitioned(const RangeVar* name) {
  const char kind = call([relid = find_relation(name)] { return get_rel_relkind(relid); });
  return kind == RELKIND_PARTITIONED_TABLE || kind == RELKIND_PARTITIONED_INDEX;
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

}  // namespace

bool has_option(const List* options, std::string_view name) {
  for (DefElem* option : each<DefElem>(options)) {
    if (option->defname == name) return call([=] { return defGetBoolean(option); });
  }
  return false;
}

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
  if (const auto* index = NODE_AS(IndexStmt, tree)) return index->concurrent;
  const auto* drop = NODE_AS(DropStmt, tree);
  return drop != nullptr && drop->concurrent;
}

void run_node_by_node(const Statement& statement, const Reach& reach) {
  if (IsInTransactionBlock(statement.top_level())) return statement.run();  // Which refuses it.
  Node* tree = statement.tree();
  if (IsA(tree, IndexStmt)) return create_index_concurrently(statement);
  std::string sql = statement.text();
  if (const auto* vacuum = NODE_AS(VacuumStmt, tree)) sql = vacuum_without(vacuum, reach.own_objects);
  if (const auto* drop = NODE_AS(DropStmt, tree)) {
    const Oid index = find_relation(call([=] { return makeRangeVarFromNameList(linitial_node(List, drop->objects)); }));
    if (index == InvalidOid) return statement.run();
    if (call([=] { return compat::owns_relation(index); })) drop_filters(index);
    sql = "DROP INDEX CONCURRENTLY IF EXISTS " + RelationName::of(index).quoted();
  }
  NodeSessions others{tree};
  const InvalidIndexes invalid{tree};
  statement.run();
  others.run_after_commit(sql);
  if (const auto* vacuum = NODE_AS(VacuumStmt, tree)) gather_statistics(vacuum, true);
  validate_concurrently_built(invalid.mended(), others);
}

}  // namespace spindle::pg
