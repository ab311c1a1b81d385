#include "pg/cluster/site.hpp"

#include "pg/base/names.hpp"
#include "pg/cluster/contents.hpp"

namespace spindle::pg {
namespace {

// Values travel between sites as they are stored.
constexpr const char* kBuild = R"(
  SELECT format('PostgreSQL %s on %s', current_setting('server_version_num')::int / 10000,
                substring(version() FROM ' on ([^-, ]+)')))";

// As the options of CREATE DATABASE. The names of the columns vary with the version, hence JSON.
constexpr const char* kLocale = R"(
  SELECT format('ENCODING %L LC_COLLATE %L LC_CTYPE %L LOCALE_PROVIDER ', pg_encoding_to_char(encoding), datcollate, datctype)
         || CASE datlocprovider WHEN 'c' THEN 'libc' WHEN 'i' THEN 'icu ICU_LOCALE ' ELSE 'builtin BUILTIN_LOCALE ' END
         || concat(quote_literal(coalesce(j ->> 'datlocale', j ->> 'daticulocale')),
                   ' ICU_RULES ' || quote_literal(j ->> 'daticurules')),
         pg_database_collation_actual_version(oid)
  FROM pg_database d, to_jsonb(d) j WHERE datname = $1)";

TextRow own_locale() { return run_sql_as_site(kLocale, {current_database()}).at(0); }

std::string describe(const TextRow& locale) {
  return field(locale, 0) + (locale[1] ? ", collation version " + field(locale, 1) : "");
}

}  // namespace

Site::Site(Address database)
    : database_(std::move(database)),
      server_({database_.node_name, database_.url, database_.database == "postgres" ? "template1" : "postgres"}) {}

Error Site::unfit(const std::string& cause) const {
  return {ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
          fmt::format("\"{}\" cannot be a node: {}", database_.node_name, cause)};
}

void Site::check_fitness() {
  for (const auto& [condition, cause] :
       {std::pair{"current_setting('is_superuser')::boolean", "the role in its URL is not a superuser"},
        {"NOT pg_is_in_recovery()", "it is a standby"},
        {"EXISTS (SELECT FROM pg_settings WHERE name = 'sd.local_only')",
         "spindle is not in its shared_preload_libraries"},
        {"current_setting('max_prepared_transactions') <> '0'", "its max_prepared_transactions is 0"}}) {
    if (!server_.finds(fmt::format("SELECT WHERE {}", condition))) throw unfit(cause);
  }
  const std::string theirs = field(server_.query(kBuild).at(0), 0);
  const std::string ours = field(run_sql_as_site(kBuild).at(0), 0);
  if (theirs != ours) throw unfit(fmt::format("it runs {}, not {}", theirs, ours));
}

bool Site::is_this_site() {
  const std::string sql = "SELECT extract(epoch FROM backend_start) FROM pg_stat_activity WHERE pid = $1::int";
  const TextRow backend{std::to_string(MyProcPid)};
  return server_.query(sql, backend) == run_sql_as_site(sql, backend);
}

bool Site::has_database() { return server_.finds("SELECT FROM pg_database WHERE datname = $1", {database_.database}); }

void Site::create_database() {
  server_.query(fmt::format("CREATE DATABASE {} TEMPLATE template0 {}", quoted_identifier(database_.database),
                            field(own_locale(), 0)));
}

void Site::check_locale() {
  const TextRow theirs = server_.query(kLocale, {database_.database}).at(0);
  const TextRow ours = own_locale();
  if (theirs == ours) return;
  throw unfit(fmt::format("its database \"{}\" has another encoding or collation", database_.database))
      .detail(fmt::format("There: {}. Here: {}.", describe(theirs), describe(ours)));
}

void Site::drop_database() {
  server_.query(fmt::format("DROP DATABASE IF EXISTS {} WITH (FORCE)", quoted_identifier(database_.database)));
}

std::optional<std::string> table_with_rows(Session& session) {
  for (const TextRow& table : session.query(user_relations("r") + " UNION ALL SELECT 0, 'pg_largeobject_metadata'")) {
    if (session.finds(fmt::format("SELECT FROM ONLY {} LIMIT 1", field(table, 1)))) return table[1];
  }
  return std::nullopt;
}

}  // namespace spindle::pg
