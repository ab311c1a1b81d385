#include "pg/cluster/directory.hpp"

#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

constexpr const char* kReadLines = "SELECT database, node FROM sd.directory_entry ORDER BY database COLLATE \"C\"";

void change_line(const std::string& database, const std::string& name, const bool& present, const std::string& absent) {
  const Membership nodes = lock_members(absent);
  const Member& node = nodes.named(name);
  if (present && node.leaving) {
    throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, fmt::format("node \"{}\" is being drained", name)};
  }
  for (const Member& member : nodes.members) {
    if (member.name == absent) continue;
    run_sql_at(member.id,
               present ? "INSERT INTO sd.directory_entry VALUES ($1, $2::int) ON CONFLICT DO NOTHING"
                       : "DELETE FROM sd.directory_entry WHERE database = $1 AND node = $2::int",
               {database, id_text(node.id)});
  }
}

const Step<std::string, std::string, bool, std::string> kChangeLine{"change directory", change_line};

}  // namespace

Directory::Directory() : nodes_(Membership::here()) {
  const Address own_root = nodes_.self().address(root());
  if (root() == current_database()) {
    lines_ = run_sql_as_site(kReadLines);
  } else {
    Session session{own_root};
    nodes_ = Membership::at(session);
    lines_ = session.query(kReadLines);
  }
}

std::vector<std::string> Directory::databases() const {
  std::vector<std::string> names{root()};
  for (const TextRow& line : lines_) {
    if (line[0] != names.back()) names.push_back(field(line, 0));
  }
  return names;
}

std::vector<std::string> Directory::databases_at(const Member& node) const {
  std::vector<std::string> names = databases();
  std::erase_if(names, [&](const std::string& database) { return !has(database, node); });
  return names;
}

bool Directory::has(const std::string& database, const Member& node) const {
  return database == root() || std::ranges::count(lines_, TextRow{database, id_text(node.id)}) != 0;
}

std::unique_ptr<Session> Directory::open(const std::string& database, std::string_view avoided) const {
  std::vector<Member> candidates = nodes_.members;
  std::ranges::stable_partition(candidates, &Member::is_self);
  std::erase_if(candidates, [&](const Member& node) { return !has(database, node); });
  if (candidates.empty()) {
    throw Error{ERRCODE_UNDEFINED_DATABASE, fmt::format("scalable database \"{}\" does not exist", database)};
  }
  // With no other member, the avoided one gets to say why it cannot go.
  std::ranges::stable_partition(candidates, [&](const Member& node) { return node.name != avoided; });
  for (const Member& node : candidates) {
    auto session = Session::try_open(node.address(database));
    if (session && !Membership::at(*session).members.empty()) return session;
  }
  return std::make_unique<Session>(candidates.front().address(database));
}

void Directory::enter(const std::string& database, const std::string& node) const {
  kChangeLine(*open(root()), database, node, true, {});
}

void Directory::strike(const std::string& database, const std::string& node, const std::string& absent) const {
  kChangeLine(*open(root()), database, node, false, absent);
}

}  // namespace spindle::pg
