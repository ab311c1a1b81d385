#include "pg/cluster/retirement.hpp"

#include "pg/base/names.hpp"
#include "pg/base/settings.hpp"
#include "pg/catalog/tables.hpp"
#include "pg/cluster/contents.hpp"
#include "pg/cluster/members.hpp"
#include "pg/remote/service.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kTrustAnswersFor = 1min;

void retire_here() {
  const Scoped only_here{settings.propagate_ddl, false};
  const SettingScope scope;
  scope.set("session_replication_role", "replica");  // Users' event triggers stay out of it.
  scope.set("client_min_messages", "warning");
  scope.set("lock_timeout", "20s");

  for (const Oid table : scalable_tables()) {
    call([table] { LockRelationOid(table, AccessExclusiveLock); });
    if (recorded_layout(table)->placement().holds_rows(this_node())) {
      throw Error{ERRCODE_OBJECT_IN_USE,
                  fmt::format("this node still holds rows of table {}", RelationName::of(table).quoted())};
    }
  }
  const TextRows drops = run_sql_as_site(fmt::format(R"(
    SELECT format('DROP %s IF EXISTS %s CASCADE',
                  CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' WHEN 'S' THEN 'SEQUENCE' ELSE 'TABLE' END, name)
    FROM ({}) t JOIN pg_class USING (oid)
    WHERE oid IN (SELECT relid FROM sd.table_entry) OR relkind = 'p' OR relkind = 'S' AND NOT EXISTS (
      SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = t.oid AND deptype IN ('a', 'i')))",
                                                     user_relations("rmpS")));
  for (const TextRow& drop : drops) run_sql_as_site(field(drop, 0));
  run_sql_as_site("WITH tables AS (DELETE FROM sd.table_entry) DELETE FROM sd.sequence_entry");
  record_membership({Membership::here().database}, {});
}

const Service kRetire{"cluster.retire", [](core::Reader& /*request*/, core::Writer& /*reply*/) { retire_here(); }};

enum class Answer : uint8_t { kListed, kNotListed, kNone };

Answer ask(const Member& other, const Membership& ours, const std::string& database) {
  const auto session = Session::try_open(other.address(database));
  if (!session || Membership::at(*session).database.identity != ours.database.identity) return Answer::kNone;
  const auto answer = [&] {
    const Membership theirs = Membership::at(*session);
    if (theirs.members.empty()) return Answer::kNone;
    return theirs.with_token(ours.self().token) != nullptr ? Answer::kListed : Answer::kNotListed;
  };
  if (const Answer first = answer(); first != Answer::kNotListed) return first;
  // The transaction that enters this site may yet commit.
  session->query("BEGIN; LOCK TABLE sd.node_entry IN ROW SHARE MODE");
  return answer();
}

void check_membership() {
  static Clock::time_point trusted_until;
  if (Clock::now() < trusted_until) return;
  Membership ours;
  std::string database;
  in_transaction([&] {
    ours = Membership::here();
    database = current_database();
  });
  bool confirmed = ours.members.size() == 1;
  for (const Member& other : ours.members) {
    const Answer answer = other.is_self ? Answer::kNone : ask(other, ours, database);
    confirmed = confirmed || answer == Answer::kListed;
    if (answer != Answer::kNotListed) continue;
    warn({ERRCODE_WARNING,
          fmt::format(R"(this site is no longer node "{}" of database "{}")", ours.self().name, database)});
    in_transaction([] {
      if (is_scalable_database()) retire_here();
    });
    return;
  }
  if (confirmed) trusted_until = Clock::now() + kTrustAnswersFor;
}

const Job kMembership{"membership", 2s, check_membership};

}  // namespace

void retire(NodeId node) { kRetire.call(node, {}); }

}  // namespace spindle::pg
