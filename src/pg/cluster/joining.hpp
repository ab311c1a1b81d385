// How a database gets its members.
//
// A new member first commits, in one transaction of its own, the roles, the schema and a dictionary in which it is
// marked as leaving, so that it takes no rows. Then one distributed transaction enters it everywhere and clears that
// mark. If that one fails, the site finds that nobody knows it, and retires (see retirement.hpp).
#pragma once

#include "pg/cluster/members.hpp"

namespace spindle::pg {

// Makes the current database scalable, with this site as its only member, and its tables with it.
// Of `first`, the name, URL and role count.
void found_database(const Member& first, const std::string& root);
extern const Step<Member, std::string> kFoundDatabase;

// Makes a node a member of the database in which `session` is, likewise. Commits at once.
void add_member(Session& session, const Member& node);

}  // namespace spindle::pg
