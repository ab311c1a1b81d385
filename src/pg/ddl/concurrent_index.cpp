#include "pg/ddl/concurrent_index.hpp"

#include "pg/constraints/filter_builds.hpp"
#include "pg/ddl/unique_indexes.hpp"

namespace spindle::pg {
namespace {

// The other nodes get the definition, and with it the name that was chosen here.
constexpr const char* kDescribe = R"(
  SELECT regexp_replace(pg_get_indexdef(c.oid), ' INDEX ', ' INDEX CONCURRENTLY '), coalesce(spcname, ''),
         indrelid::regclass, c.oid::regclass
  FROM pg_class c JOIN pg_index ON indexrelid = c.oid LEFT JOIN pg_tablespace t ON t.oid = reltablespace
  WHERE c.oid = $1::oid)";

// A unique one is no longer kept up either, or duplicates that lie apart would stop the move that brings them
// together. Touching the table's row drops the plans that use the index.
constexpr const char* kInvalidate = R"(
  WITH changed AS (UPDATE pg_index SET indisvalid = false, indisready = indisready AND NOT indisunique
                   WHERE indexrelid = to_regclass($1) AND indisvalid AND indrelid = to_regclass($2) RETURNING indrelid)
  UPDATE pg_class SET relhasindex = true WHERE oid IN (TABLE changed))";

struct Index {
  explicit Index(const TextRow& described)
      : creation(described[0].value_or("")),
        tablespace(described[1].value_or("")),
        table(described[2].value_or("")),
        name(described[3].value_or("")) {}

  [[nodiscard]] std::vector<Setting> settings() const {
    return {{"search_path", "pg_catalog"}, {"standard_conforming_strings", "on"}, {"default_tablespace", tablespace}};
  }

  std::string creation, tablespace, table, name;
};

// After a failure, whose error matters more than those that follow from it.
void if_possible(const std::function<void()>& step) {
  try {
    step();
  } catch (const Error& error) {
    if (error.sqlstate() == ERRCODE_QUERY_CANCELED) throw;
  }
}

// A build records its index and then waits for the table's writers. So one that gives up on a writer builds nothing.
void record_without_building(const Index& index, const Address& node) {
  SiteSession writer{node};
  SiteSession builder{node};
  builder.set(index.settings());
  builder.set({{"lock_timeout", "200"}});
  writer.query(fmt::format("SET lock_timeout = 200; BEGIN; LOCK ONLY {} IN ROW EXCLUSIVE MODE", index.table));
  builder.query(index.creation);
}

// This backend may be in the midst of an error, so even its own node is reached by a connection.
void leave_invalid_everywhere(Oid relid, const NodeSessions& nodes) {
  SiteSession here{nodes.own_address()};
  here.set({{"search_path", "pg_catalog"}, {"lock_timeout", "200"}});
  for (const TextRow& described : here.query(kDescribe, {std::to_string(relid)})) {
    const Index index{described};
    const auto invalidate = [&](SiteSession& session) { session.query(kInvalidate, {index.name, index.table}); };
    invalidate(here);
    for (const Address& node : nodes.addresses()) {
      if_possible([&] { record_without_building(index, node); });
      if_possible([&] {
        SiteSession there{node};
        invalidate(there);
      });
    }
  }
}

}  // namespace

void create_index_concurrently(const Statement& statement) {
  NodeSessions others{statement.tree()};
  const Effects effects;
  try {
    statement.run();
    for (const Oid relid : effects.created({RELKIND_INDEX})) {
      const Index index{run_sql_as_site(kDescribe, {std::to_string(relid)}).at(0)};
      others.set(index.settings());
      others.run_after_commit(index.creation);
    }
  } catch (const Error&) {
    for (const Oid relid : effects.all_created()) if_possible([&] { leave_invalid_everywhere(relid, others); });
    throw;
  }
  validate_concurrently_built(effects.created({RELKIND_INDEX}), others);
}

// Each build has waited for the transactions at its site that did not know the index. Later ones check their own rows.
void validate_concurrently_built(const std::vector<Oid>& indexes, const NodeSessions& nodes) {
  try {
    for (const Oid index : indexes) drop_filters(index);
    validate_unique_indexes(indexes);
  } catch (const Error&) {
    for (const Oid relid : indexes) if_possible([&] { leave_invalid_everywhere(relid, nodes); });
    throw;
  }
}

}  // namespace spindle::pg
