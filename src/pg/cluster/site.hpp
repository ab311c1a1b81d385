// A server that is, was or may become a node, seen from outside its scalable databases.
#pragma once

#include "pg/cluster/members.hpp"

namespace spindle::pg {

// One database at one site, which need not exist.
class Site {
 public:
  explicit Site(Address database);

  // Throws, with the cause, unless the server can work with this one.
  void check_fitness();
  [[nodiscard]] bool is_this_site();
  [[nodiscard]] bool has_database();

  // With the encoding and collation of the current database.
  void create_database();
  // Throws unless the database encodes and orders text as the current one does.
  void check_locale();
  // Ends its sessions too.
  void drop_database();

 private:
  [[nodiscard]] Error unfit(const std::string& cause) const;

  Address database_;
  Session server_;
};

// The name of a table that holds users' rows or large objects at that site, if there is one.
std::optional<std::string> table_with_rows(Session& session);

}  // namespace spindle::pg
