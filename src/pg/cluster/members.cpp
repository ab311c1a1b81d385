#include "pg/cluster/members.hpp"

#include "pg/base/handles.hpp"
#include "pg/remote/service.hpp"

extern "C" {
#include "commands/dbcommands.h"
}

namespace spindle::pg {
namespace {

// No site can see a deadlock that spans sites, and schema changes queue behind whoever waits here.
constexpr const char* kLockTimeout = "20s";

const Service kLock{"cluster.lock_members", [](core::Reader& /*request*/, core::Writer& /*reply*/) {
                      const SettingScope scope;
                      scope.set("lock_timeout", kLockTimeout);
                      const Oid entries = dictionary_relation("node_entry");
                      try {
                        call([entries] { LockRelationOid(entries, ExclusiveLock); });
                      } catch (Error& error) {
                        throw std::move(error).context("waiting for transactions that change the schema or the nodes");
                      }
                    }};

const Service kRecord{"cluster.record_membership", [](core::Reader& request, core::Writer& /*reply*/) {
                        const auto membership = request.get<Membership>();
                        record_membership(membership, request.get<std::string>());
                      }};

// One statement, so that it reads under one snapshot.
constexpr const char* kReadMembership = R"(
  SELECT identity, root, last_node_id, id, name, url, role, leaving, token, is_self
  FROM sd.database_entry LEFT JOIN sd.node_entry ON true ORDER BY id)";

Membership membership_of(const TextRows& rows) {
  Membership membership;
  for (const TextRow& row : rows) {
    const auto number = [&](size_t column) { return static_cast<uint32_t>(std::stoul(field(row, column))); };
    membership.database = {field(row, 0), field(row, 1), number(2)};
    if (!row[3]) continue;
    membership.members.push_back(
        {NodeId{number(3)}, field(row, 4), field(row, 5), field(row, 6), row[7] == "t", field(row, 8), row[9] == "t"});
  }
  return membership;
}

template <class Value, class Field>
const Member* find_by(const std::vector<Member>& members, const Value& value, Field Member::*field) {
  const auto member = std::ranges::find(members, value, field);
  return member != members.end() ? &*member : nullptr;
}

}  // namespace

Membership Membership::here() { return membership_of(run_sql_as_site(kReadMembership)); }

Membership Membership::at(Session& session) {
  if (!session.finds("SELECT FROM pg_extension WHERE extname = 'spindle'")) return {};
  return membership_of(session.query(kReadMembership));
}

const Member* Membership::find(std::string_view name) const { return find_by(members, name, &Member::name); }

const Member* Membership::with_token(std::string_view token) const { return find_by(members, token, &Member::token); }

const Member& Membership::named(std::string_view name) const {
  if (const Member* member = find(name)) return *member;
  throw Error{ERRCODE_UNDEFINED_OBJECT, fmt::format("node \"{}\" does not exist", name)};
}

const Member& Membership::self() const {
  if (const Member* member = find_by(members, true, &Member::is_self)) return *member;
  throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "this site is not a node"}.hint(
      "Call sd_create_node with its URL: at a node to join that cluster, or here to start one.");
}

void Membership::require_successor(const Member& member, std::string_view database_name) const {
  if (std::ranges::any_of(members, [&](const Member& other) { return other.id != member.id && other.takes_rows(); })) {
    return;
  }
  throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
              fmt::format(R"(node "{}" is the last that can store rows of database "{}")", member.name, database_name)}
      .hint("Add a server or a peer to that database first.");
}

std::string current_database() {
  return call([] { return get_database_name(MyDatabaseId); });
}

std::string id_text(NodeId id) { return std::to_string(static_cast<uint32_t>(id)); }

std::string new_token() { return field(run_sql_as_site("SELECT gen_random_uuid()").at(0), 0); }

Membership lock_members(std::string_view absent) {
  // A node that joins meanwhile has a higher id than all before it, so the order holds.
  for (NodeId locked{};;) {
    Membership membership = Membership::here();
    const auto next = std::ranges::find_if(
        membership.members, [&](const Member& member) { return member.id > locked && member.name != absent; });
    if (next == membership.members.end()) return membership;
    kLock.call(next->id, {});
    locked = next->id;
  }
}

void publish_membership(const Membership& membership, std::span<const Member> to) {
  // This site comes last, since it finds the others in its own dictionary.
  for (const bool own_turn : {false, true}) {
    for (const Member& member : to) {
      if (member.is_self == own_turn) kRecord.call(member.id, core::encode(membership, member.token));
    }
  }
}

void record_membership(const Membership& membership, const std::string& own_token) {
  const DatabaseEntry& database = membership.database;
  run_sql_as_site(
      "WITH old AS (DELETE FROM sd.database_entry) INSERT INTO sd.database_entry VALUES ($1::uuid, $2, $3::int)",
      {database.identity, database.root, std::to_string(database.last_node_id)});
  std::vector<std::string> ids;
  for (const Member& member : membership.members) {
    ids.push_back(id_text(member.id));
    run_sql_as_site(
        R"(INSERT INTO sd.node_entry VALUES ($1::int, $2, $3, $4, $6 = $7, $5::boolean, $6::uuid)
                       ON CONFLICT (id) DO UPDATE SET name = $2, role = $4, leaving = $5::boolean)",
        {ids.back(), member.name, member.url, member.role, member.leaving ? "t" : "f", member.token, own_token});
  }
  run_sql_as_site(R"(WITH gone AS (DELETE FROM sd.directory_entry WHERE node <> ALL ($1::int[]))
                     DELETE FROM sd.node_entry WHERE id <> ALL ($1::int[]))",
                  {fmt::format("{{{}}}", fmt::join(ids, ","))});
  call([] { CommandCounterIncrement(); });
}

}  // namespace spindle::pg
