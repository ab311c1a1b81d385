// The cluster as a whole.
//
// The database in which the first node was created is the root: its members are the cluster's nodes. Any other
// scalable database has some of them as members, under the same names, and the rest are its spares.
//
// The root's directory says which nodes have which database. No transaction spans databases, so a node is entered
// before it becomes a member and struck off after it has left: a failure leaves a line too many, never too few.
#pragma once

#include "pg/cluster/members.hpp"

namespace spindle::pg {

class Directory {
 public:
  // From this site's root database. Throws if this site is not a node.
  Directory();

  [[nodiscard]] const Membership& nodes() const { return nodes_; }
  [[nodiscard]] const std::string& root() const { return nodes_.database.root; }

  // Both list the root first.
  [[nodiscard]] std::vector<std::string> databases() const;
  [[nodiscard]] std::vector<std::string> databases_at(const Member& node) const;
  [[nodiscard]] bool has(const std::string& database, const Member& node) const;

  // A session at a member of the database: not `avoided`, and this site if possible. Throws if none answers.
  [[nodiscard]] std::unique_ptr<Session> open(const std::string& database, std::string_view avoided = {}) const;

  // Both commit at once. `absent` names a node that is down.
  void enter(const std::string& database, const std::string& node) const;
  void strike(const std::string& database, const std::string& node, const std::string& absent = {}) const;

 private:
  Membership nodes_;
  TextRows lines_;
};

}  // namespace spindle::pg
