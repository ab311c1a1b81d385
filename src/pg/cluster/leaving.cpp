#include "pg/cluster/leaving.hpp"

#include "pg/advisory/home.hpp"
#include "pg/cluster/contents.hpp"
#include "pg/cluster/objects.hpp"
#include "pg/cluster/retirement.hpp"
#include "pg/cluster/site.hpp"
#include "pg/growth/settle.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

// The directory may list a node that is no member, so each step first looks whether there is anything to do.

void mark(const std::string& name, const std::string& role, const bool& leaving) {
  Membership membership = lock_members();
  const auto member = std::ranges::find(membership.members, name, &Member::name);
  if (member == membership.members.end()) return;
  member->role = role;
  member->leaving = leaving;
  if (!member->takes_rows()) membership.require_successor(*member, current_database());
  publish_membership(membership, membership.members);
}

void drain(const std::string& name) {
  const Membership membership = Membership::here();
  if (const Member* member = membership.find(name)) drain_node(member->id);
}

// Only their origin knows whether they committed.
void require_none_in_doubt(const Member& origin, const Member& at) {
  if (run_sql_at(at.id, "SELECT FROM pg_prepared_xacts WHERE database = current_database() AND starts_with(gid, $1)",
                 {fmt::format("spindle:{}:", id_text(origin.id))})
          .empty()) {
    return;
  }
  throw Error{ERRCODE_OBJECT_IN_USE,
              fmt::format(R"(a transaction of node "{}" is in doubt at node "{}")", origin.name, at.name)}
      .hint("Try again once the node is running and the transaction has ended.");
}

void expel(const std::string& name, const bool& is_down) {
  Membership membership = lock_members(is_down ? name : "");
  if (membership.find(name) == nullptr) return;
  const Member node = membership.named(name);
  membership.require_successor(node, current_database());
  std::erase_if(membership.members, [&](const Member& member) { return member.id == node.id; });
  release_objects_from(node, membership.members);
  if (!is_down) {
    close_advisory_home(node.id);
    retire(node.id);
  }
  for (const Member& member : membership.members) require_none_in_doubt(node, member);
  publish_membership(membership, membership.members);
}

const Step<std::string, std::string, bool> kMark{"mark", mark};
const Step<std::string> kDrain{"drain", drain};
const Step<std::string, bool> kExpel{"expel", expel};

// Runs `finish` for each database once the node is drained in all. The root is the first to be marked, so that no
// database draws the node in meanwhile, and the last to be finished.
void drain_then(const Directory& directory, const Member& node, const std::vector<std::string>& databases,
                const std::function<void(const std::string&)>& finish) {
  for (const std::string& database : databases) {
    const Membership membership = Membership::at(*directory.open(database));
    if (const Member* member = membership.find(node.name)) membership.require_successor(*member, database);
  }
  std::vector<std::string> marked;
  try {
    for (const std::string& database : databases) {
      marked.push_back(database);
      kMark(*directory.open(database), node.name, node.role, true);
    }
    for (const std::string& database : databases) kDrain(*directory.open(database, node.name), node.name);
    for (; !marked.empty(); marked.pop_back()) finish(marked.back());
  } catch (const Error&) {
    for (const std::string& database : marked) {
      try_to([&] { kMark(*directory.open(database), node.name, node.role, false); });
    }
    throw;
  }
}

// The database stays if the caller is connected to it, if it has data of that site's own, or if every server has it.
void drop_retired_database(const Member& node, const std::string& database) {
  if (database == "postgres" || (node.is_self && database == current_database())) return;
  auto session = Session::try_open(node.address(database));
  if (!session || session->finds(user_relations("rm")) || table_with_rows(*session)) return;
  const Membership left = Membership::at(*session);
  if (left.database.identity.empty() || !left.members.empty()) return;
  session.reset();
  Site{node.address(database)}.drop_database();
}

}  // namespace

void change_role(const Directory& directory, const Member& node, const std::string& role) {
  const auto assign = [&](const std::string& database) { kMark(*directory.open(database), node.name, role, false); };
  const std::vector<std::string> databases = directory.databases_at(node);
  if (role == "client") {
    drain_then(directory, node, databases, assign);
  } else {
    std::ranges::for_each(databases, assign);
  }
}

void withdraw(const Directory& directory, const Member& node, const std::vector<std::string>& databases) {
  const bool is_down = Session::try_open(node.address(directory.root())) == nullptr;
  const auto remove = [&](const std::string& database) {
    kExpel(*directory.open(database, node.name), node.name, is_down);
    if (database != directory.root()) directory.strike(database, node.name, is_down ? node.name : "");
    if (!is_down) try_to([&] { drop_retired_database(node, database); });
  };
  if (is_down) {
    std::for_each(databases.rbegin(), databases.rend(), remove);
  } else {
    drain_then(directory, node, databases, remove);
  }
}

}  // namespace spindle::pg
