// The members of this database: the nodes that have its schema and may store its rows.
//
// Every member has the same list, in sd.node_entry, and it changes at all of them in one transaction.
#pragma once

#include "pg/catalog/nodes.hpp"
#include "pg/cluster/session.hpp"

namespace spindle::pg {

struct Member {
  NodeId id{};
  std::string name;
  std::string url;
  std::string role;
  bool leaving = false;
  std::string token;
  bool is_self = false;

  [[nodiscard]] bool takes_rows() const { return role != "client" && !leaving; }
  [[nodiscard]] Address address(const std::string& database) const { return {name, url, database}; }

  static auto fields(auto& self) { return std::tie(self.id, self.name, self.url, self.role, self.leaving, self.token); }
};

// The same at every member.
struct DatabaseEntry {
  std::string identity;
  std::string root;  // The database whose members are the cluster's nodes; perhaps this one.
  uint32_t last_node_id = 0;

  static auto fields(auto& self) { return std::tie(self.identity, self.root, self.last_node_id); }
};

// What one site's dictionary says of the database. All empty if it never was scalable.
struct Membership {
  DatabaseEntry database;
  std::vector<Member> members;  // In order of id. Empty at a site that has left.

  static Membership here();
  static Membership at(Session& session);

  [[nodiscard]] const Member* find(std::string_view name) const;
  [[nodiscard]] const Member* with_token(std::string_view token) const;
  // Both throw if there is none.
  [[nodiscard]] const Member& named(std::string_view name) const;
  [[nodiscard]] const Member& self() const;

  // Throws unless another member takes rows.
  void require_successor(const Member& member, std::string_view database_name) const;

  static auto fields(auto& self) { return std::tie(self.database, self.members); }
};

std::string current_database();
std::string id_text(NodeId id);
std::string new_token();

// Waits for schema changes and changes of membership at every member, and keeps them out until this transaction
// ends. Returns the membership as it then is. `absent` names a member to pass over, because it is down.
Membership lock_members(std::string_view absent = {});

// Makes the dictionaries of these members say so, in this transaction.
void publish_membership(const Membership& membership, std::span<const Member> to);
// The same for this site, which is the member with that token.
void record_membership(const Membership& membership, const std::string& own_token);

}  // namespace spindle::pg
