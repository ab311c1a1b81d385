#include "pg/cluster/joining.hpp"

#include "pg/base/names.hpp"
#include "pg/cluster/contents.hpp"
#include "pg/cluster/directory.hpp"
#include "pg/cluster/objects.hpp"
#include "pg/cluster/schema_copy.hpp"
#include "pg/cluster/site.hpp"
#include "pg/remote/service.hpp"
#include "pg/sequences/homes.hpp"
#include "pg/workers/job.hpp"

namespace spindle::pg {
namespace {

void enlist(const Membership& membership, const std::string& own_token) {
  record_membership(membership, own_token);
  start_workers();
}

const Step<Membership, std::string> kEnlist{"enlist", enlist};

const Service kWake{"cluster.wake_jobs", [](core::Reader& /*request*/, core::Writer& /*reply*/) { wake_jobs(); }};
const Step<> kWakeMembers{"wake members", [] { kWake.call_each(all_nodes(), {}, Stay::kNo); }};

Member append_member(Membership& membership, Member node) {
  node.id = NodeId{++membership.database.last_node_id};
  node.token = new_token();
  node.leaving = false;
  membership.members.push_back(node);
  return node;
}

Error occupied(const Address& target, const std::string& cause) {
  return {ERRCODE_DUPLICATE_DATABASE,
          fmt::format(R"(database "{}" at "{}" {})", target.database, target.node_name, cause)};
}

// Returns whether the database is what an earlier membership left behind. Throws unless it is that, or empty.
bool is_leftover(const Address& target, const Membership& ours) {
  Session session{target};
  const Membership theirs = Membership::at(session);
  if (!theirs.members.empty()) {
    if (const Member* member = ours.with_token(theirs.self().token)) {
      throw Error{ERRCODE_DUPLICATE_OBJECT, fmt::format("that site is already node \"{}\"", member->name)};
    }
  }
  if (theirs.database.identity == ours.database.identity) {
    if (const auto table = table_with_rows(session)) throw occupied(target, "has rows in table " + *table);
    return true;
  }
  if (!theirs.members.empty()) throw occupied(target, "belongs to another cluster");
  if (const TextRows object = session.query(some_user_object()); !object.empty()) {
    throw occupied(target, "is not empty").detail(fmt::format("It has {}.", field(object[0], 0)));
  }
  return false;
}

void furnish(const Address& target, Membership membership, const std::string& token) {
  const TextRows version = run_sql_as_site("SELECT extversion FROM pg_extension WHERE extname = 'spindle'");
  Session session{target};
  session.query(
      fmt::format("BEGIN; SET session_replication_role = replica; CREATE EXTENSION IF NOT EXISTS spindle VERSION {}",
                  quoted_literal(field(version.at(0), 0))));
  copy_roles_and_schema(membership.self().address(target.database), session);
  membership.members.back().leaving = true;
  kEnlist(session, membership, token);
  for (const TextRow& line : run_sql_as_site("SELECT database, node FROM sd.directory_entry")) {
    session.query("INSERT INTO sd.directory_entry VALUES ($1, $2::int)", line);
  }
  hand_tables_to(session);
  session.query("COMMIT");
}

void admit(const Member& node) {
  Membership membership = lock_members();
  const Address target = node.address(current_database());
  const bool is_root = membership.database.root == target.database;
  if (membership.find(node.name) != nullptr) {
    throw Error{ERRCODE_DUPLICATE_OBJECT,
                is_root ? fmt::format("node \"{}\" already exists", node.name)
                        : fmt::format(R"(node "{}" already has database "{}")", node.name, target.database)};
  }
  Site site{target};
  site.check_fitness();
  if (site.has_database() && is_leftover(target, membership)) site.drop_database();

  std::optional<Directory> directory;
  if (!is_root) directory.emplace().enter(target.database, node.name);
  bool created = false;
  try {
    if (!site.has_database()) {
      site.create_database();
      created = true;
    }
    site.check_locale();
    const Member added = append_member(membership, node);
    furnish(target, membership, added.token);
    publish_membership(membership, std::span{membership.members}.first(membership.members.size() - 1));
    publish_membership(membership, {&added, 1});
    copy_sequence_homes(added.id);
  } catch (const Error&) {
    if (created) try_to([&] { Site{target}.drop_database(); });
    if (directory) try_to([&] { directory->strike(target.database, node.name); });
    throw;
  }
}

const Step<Member> kAdmit{"admit", admit};

}  // namespace

void found_database(const Member& first, const std::string& root) {
  const Oid entries = dictionary_relation("node_entry");
  call([entries] { LockRelationOid(entries, ExclusiveLock); });
  if (is_scalable_database()) throw Error{ERRCODE_DUPLICATE_OBJECT, "this site is already a node"};
  Membership membership{{new_token(), root}};
  const std::string token = append_member(membership, first).token;
  enlist(membership, token);
  register_existing_objects();
}

const Step<Member, std::string> kFoundDatabase{"found database", found_database};

void add_member(Session& session, const Member& node) {
  kAdmit(session, node);
  try_to([&] { kWakeMembers(session); });
}

}  // namespace spindle::pg
