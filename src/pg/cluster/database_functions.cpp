// The functions that create and drop scalable databases, and their databases at single nodes.
#include "pg/base/names.hpp"
#include "pg/cluster/arguments.hpp"
#include "pg/cluster/directory.hpp"
#include "pg/cluster/joining.hpp"
#include "pg/cluster/leaving.hpp"
#include "pg/cluster/site.hpp"

extern "C" {
#include "utils/array.h"
}

namespace spindle::pg {
namespace {

std::vector<std::string> texts_of(Datum array) {
  std::vector<std::string> texts;
  ArrayIterator elements = call([array] { return array_create_iterator(DatumGetArrayTypeP(array), 0, nullptr); });
  NullableDatum element{};
  while (call([&] { return array_iterate(elements, &element.value, &element.isnull); })) {
    if (element.isnull) throw Error{ERRCODE_NULL_VALUE_NOT_ALLOWED, "the name of a node must not be null"};
    texts.push_back(text_of(element.value));
  }
  return texts;
}

// This node; and if it stores no rows, the first that does.
std::vector<std::string> default_nodes(const Membership& cluster) {
  std::vector<std::string> names{cluster.self().name};
  const auto storing = std::ranges::find_if(cluster.members, &Member::takes_rows);
  if (!cluster.self().takes_rows() && storing != cluster.members.end()) names.push_back(storing->name);
  return names;
}

// Each once, and first one that takes rows.
std::vector<Member> founders(const Membership& cluster, const std::vector<std::string>& names) {
  std::vector<Member> nodes;
  for (const std::string& name : names) {
    if (std::ranges::count(nodes, name, &Member::name) == 0) nodes.push_back(cluster.named(name));
  }
  std::ranges::stable_partition(nodes, &Member::takes_rows);
  if (nodes.empty() || !nodes.front().takes_rows()) {
    throw Error{ERRCODE_INVALID_PARAMETER_VALUE, "a scalable database needs a server or a peer among its nodes"};
  }
  return nodes;
}

void require_other_than_root(const Directory& directory, const std::string& name, const char* hint) {
  if (std::ranges::count(directory.databases(), name) == 0) {
    throw Error{ERRCODE_UNDEFINED_DATABASE, fmt::format("scalable database \"{}\" does not exist", name)};
  }
  if (name == directory.root()) {
    throw Error{ERRCODE_OBJECT_IN_USE,
                fmt::format("database \"{}\" holds the list of nodes, so every node has it", name)}
        .hint(hint);
  }
}

void create_database(const Directory& directory, const std::string& name, const std::vector<Member>& nodes) {
  check_name(name, "database");
  if (std::ranges::count(directory.databases(), name) != 0) {
    throw Error{ERRCODE_DUPLICATE_DATABASE, fmt::format("scalable database \"{}\" already exists", name)};
  }
  for (const Member& node : nodes) {
    if (!Site{node.address(name)}.has_database()) continue;
    throw Error{ERRCODE_DUPLICATE_DATABASE,
                fmt::format(R"(database "{}" already exists at node "{}")", name, node.name)};
  }
  const std::string owner = call([] { return GetUserNameFromId(GetUserId(), false); });
  const Member& first = nodes.front();
  Site{first.address(name)}.create_database();
  size_t reached = 1;
  try {
    directory.enter(name, first.name);
    Session session{first.address(name)};
    session.query(fmt::format("ALTER DATABASE {} OWNER TO {}; CREATE EXTENSION spindle", quoted_identifier(name),
                              quoted_identifier(owner)));
    kFoundDatabase(session, first, directory.root());
    for (; reached < nodes.size(); ++reached) add_member(session, nodes[reached]);
  } catch (const Error&) {
    for (const Member& node : std::span{nodes}.first(reached)) {
      try_to([&] { Site{node.address(name)}.drop_database(); });
      try_to([&] { directory.strike(name, node.name); });
    }
    throw;
  }
}

void drop_database(const Directory& directory, const std::string& name) {
  require_other_than_root(directory, name, "Drop the other nodes, then use DROP DATABASE.");
  if (name == current_database()) throw Error{ERRCODE_OBJECT_IN_USE, "cannot drop the currently open database"};
  // Every node must hear of it, so one that is down stops the work before anything is lost.
  for (const Member& node : directory.nodes().members) const Session reachable{node.address(directory.root())};
  for (const Member& node : directory.nodes().members) {
    if (!directory.has(name, node)) continue;
    auto session = Session::try_open(node.address(name));
    const bool is_foreign = session && Membership::at(*session).database.root != directory.root();
    session.reset();
    if (!is_foreign) Site{node.address(name)}.drop_database();
    directory.strike(name, node.name);
  }
}

}  // namespace
}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_create_scalable_database) {
  using namespace spindle::pg;
  begin_administration("sd_create_scalable_database");
  const Directory directory;
  const auto names = PG_ARGISNULL(1) ? default_nodes(directory.nodes()) : texts_of(PG_GETARG_DATUM(1));
  create_database(directory, required_text(fcinfo, 0, "name"), founders(directory.nodes(), names));
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_drop_scalable_database) {
  using namespace spindle::pg;
  begin_administration("sd_drop_scalable_database");
  drop_database(Directory{}, required_text(fcinfo, 0, "name"));
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_create_node_database) {
  using namespace spindle::pg;
  begin_administration("sd_create_node_database");
  const Directory directory;
  const std::string name = required_text(fcinfo, 0, "name");
  const Member& node = directory.nodes().named(required_text(fcinfo, 1, "node"));
  require_other_than_root(directory, name, "Add nodes with sd_create_node.");
  add_member(*directory.open(name, node.name), node);
  PG_RETURN_VOID();
}

SPINDLE_SQL_FUNCTION(sd_drop_node_database) {
  using namespace spindle::pg;
  begin_administration("sd_drop_node_database");
  const Directory directory;
  const std::string name = required_text(fcinfo, 0, "name");
  const Member& node = directory.nodes().named(required_text(fcinfo, 1, "node"));
  require_other_than_root(directory, name, "Drop the node with sd_drop_node.");
  if (!directory.has(name, node)) {
    throw Error{ERRCODE_UNDEFINED_DATABASE, fmt::format(R"(node "{}" does not have database "{}")", node.name, name)};
  }
  withdraw(directory, node, {name});
  PG_RETURN_VOID();
}
