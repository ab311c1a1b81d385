#include "pg/cluster/schema_copy.hpp"

#include "core/cluster/script.hpp"
#include "pg/base/names.hpp"
#include "pg/cluster/contents.hpp"
#include "pg/cluster/program.hpp"
#include "pg/ddl/reach.hpp"

namespace spindle::pg {
namespace {

// Runs a script, but for the statements that begin with one of `skipped`.
void restore(Session& target, const std::string& script, const std::vector<std::string>& skipped) {
  std::string sql;
  for (const std::string_view piece : core::split_script(script)) {
    if (std::ranges::none_of(skipped, [&](const std::string& start) { return piece.starts_with(start); })) {
      sql.append(piece).append("\n");
    }
  }
  target.query(sql);
}

void copy_roles(const Address& source, Session& target) {
  // Roles that exist are made to match, except the one by whose password the nodes get in.
  std::vector<std::string> skipped;
  for (const TextRow& row : target.query(R"(
         SELECT format('CREATE ROLE "%s";', replace(rolname, '"', '""')) FROM pg_roles
         UNION ALL SELECT format('ALTER ROLE "%s" WITH ', replace(session_user, '"', '""')))")) {
    skipped.push_back(field(row, 0));
  }
  restore(
      target,
      run_program("pg_dumpall", source, {"--roles-only", "--quote-all-identifiers", "--database=" + source.database}),
      skipped);
}

void copy_schema(const Address& source, Session& target) {
  // --create brings the database's own settings and privileges.
  std::vector<std::string> arguments{"--schema-only",     "--create",           "--no-tablespaces",
                                     "--no-publications", "--no-subscriptions", "--lock-wait-timeout=20s"};
  for (const TextRow& relation : run_sql_as_site(user_relations("rmS"))) {
    if (is_own_relation(std::stoul(field(relation, 0)))) arguments.push_back("--exclude-table=" + field(relation, 1));
  }
  restore(target, run_program("pg_dump", source, arguments), {"CREATE DATABASE "});
}

// Rows travel with their columns in order, and a dump lists a child's inherited columns first, wherever they were.
void check_column_order(Session& target) {
  const std::string sql = R"(
    SELECT attrelid::regclass::text COLLATE "C", array_agg(attname ORDER BY attnum) FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
    WHERE attrelid IN (SELECT inhrelid FROM pg_inherits) AND relkind = 'r' AND relpersistence <> 't'
      AND attnum > 0 AND NOT attisdropped GROUP BY attrelid)";
  const TextRows here = run_sql_as_site(sql);
  for (const TextRow& table : target.query(sql)) {
    if (std::ranges::count(here, table) != 0) continue;
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, fmt::format("table {} cannot be copied to a new node", field(table, 0))}
        .detail("It inherits a column that comes after one of its own.")
        .hint("Detach it with ALTER TABLE ... NO INHERIT while the node joins.");
  }
}

}  // namespace

void copy_roles_and_schema(const Address& source, Session& target) {
  copy_roles(source, target);
  const TextRows owner = run_sql_as_site("SELECT datdba::regrole FROM pg_database WHERE datname = current_database()");
  target.query(fmt::format("ALTER DATABASE {} OWNER TO {}", quoted_identifier(source.database), field(owner.at(0), 0)));
  if (run_sql_as_site(some_user_object()).empty() && run_sql_as_site(some_adjustment()).empty()) return;
  copy_schema(source, target);
  check_column_order(target);
}

}  // namespace spindle::pg
