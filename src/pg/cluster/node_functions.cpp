// sd_create_node, sd_alter_node and sd_drop_node.
#include "pg/cluster/arguments.hpp"
#include "pg/cluster/directory.hpp"
#include "pg/cluster/joining.hpp"
#include "pg/cluster/leaving.hpp"
#include "pg/cluster/site.hpp"
#include "pg/cluster/url.hpp"

namespace spindle::pg {
namespace {

void check_role(const std::string& role) {
  if (role == "server" || role == "client" || role == "peer") return;
  throw Error{ERRCODE_INVALID_PARAMETER_VALUE, fmt::format("\"{}\" is not a role of a node", role)}.hint(
      "The roles are server, client and peer.");
}

void create_first_node(const Member& node) {
  Site site{node.address(current_database())};
  site.check_fitness();
  if (!site.is_this_site()) {
    throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "this site is not a node yet"}.hint(
        "The first call of sd_create_node names the site at which it is made.");
  }
  if (!node.takes_rows()) {
    throw Error{ERRCODE_INVALID_PARAMETER_VALUE, "the first node must be a server or a peer"};
  }
  found_database(node, current_database());
}

void create_node(const Member& node) {
  check_name(node.name, "node");
  check_role(node.role);
  parse_url(node.url);
  if (!is_scalable_database()) return create_first_node(node);
  const Directory directory;
  add_member(*directory.open(directory.root()), node);
}

void rename_member(const std::string& name, const std::string& new_name) {
  Membership membership = lock_members();
  if (membership.find(name) == nullptr) return;
  if (membership.find(new_name) != nullptr) {
    throw Error{ERRCODE_DUPLICATE_OBJECT, fmt::format("node \"{}\" already exists", new_name)};
  }
  std::ranges::find(membership.members, name, &Member::name)->name = new_name;
  publish_membership(membership, membership.members);
}

const Step<std::string, std::string> kRenameMember{"rename member", rename_member};

// The root comes last: until it has the new name, the same call can be made again.
void rename_node(const Directory& directory, const Member& node, const std::string& new_name) {
  const std::vector<std::string> databases = directory.databases_at(node);
  std::for_each(databases.rbegin(), databases.rend(),
                [&](const std::string& database) { kRenameMember(*directory.open(database), node.name, new_name); });
}

void check_url_leads_to(const Member& node, const std::string& root) {
  parse_url(node.url);
  Site{node.address(root)}.check_fitness();
  const auto session = Session::try_open(node.address(root));
  const Membership theirs = session ? Membership::at(*session) : Membership{};
  if (theirs.members.empty() || theirs.self().token != node.token) {
    throw Error{ERRCODE_INVALID_PARAMETER_VALUE, fmt::format("that URL does not lead to node \"{}\"", node.name)};
  }
}

// Each site is told by itself, because after a change of password or network the others may be out of reach until
// their URLs have been changed too.
void readdress_node(const Directory& directory, const Member& node) {
  for (const Member& listed : directory.nodes().members) {
    const Member& site = listed.id == node.id ? node : listed;
    for (const std::string& database : directory.databases_at(site)) {
      const auto session = Session::try_open(site.address(database));
      if (session) {
        session->query("UPDATE sd.node_entry SET url = $2 WHERE name = $1", {node.name, node.url});
      } else {
        warn(Error{ERRCODE_CONNECTION_FAILURE,
                   fmt::format(R"(database "{}" at node "{}" keeps the old URL)", database, site.name)}
                 .hint("Repeat the call when that node can be reached."));
      }
    }
  }
}

void alter_node(const std::string& name, const std::optional<std::string>& role, const std::optional<std::string>& url,
                const std::optional<std::string>& new_name) {
  Directory directory;
  Member node = directory.nodes().named(name);
  const bool renames = new_name && new_name != name;
  if (role) check_role(*role);
  if (renames) {
    check_name(*new_name, "node");
    if (directory.nodes().find(*new_name) != nullptr) {
      throw Error{ERRCODE_DUPLICATE_OBJECT, fmt::format("node \"{}\" already exists", *new_name)};
    }
  }
  if (url) {
    node.url = *url;
    check_url_leads_to(node, directory.root());
    readdress_node(directory, node);
    directory = Directory{};
  }
  if (role) change_role(directory, node, *role);
  if (renames) rename_node(directory, node, *new_name);
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_create_node) {
  using namespace spindle::pg;
  begin_administration("sd_create_node");
  create_node({.name = required_text(fcinfo, 0, "name"),
               .url = required_text(fcinfo, 1, "url"),
               .role = required_text(fcinfo, 2, "role")});
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_alter_node) {
  using namespace spindle::pg;
  begin_administration("sd_alter_node");
  alter_node(required_text(fcinfo, 0, "name"), optional_text(fcinfo, 1), optional_text(fcinfo, 2),
             optional_text(fcinfo, 3));
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_drop_node) {
  using namespace spindle::pg;
  begin_administration("sd_drop_node");
  const Directory directory;
  const Member& node = directory.nodes().named(required_text(fcinfo, 0, "name"));
  withdraw(directory, node, directory.databases_at(node));
  PG_RETURN_VOID();
}
