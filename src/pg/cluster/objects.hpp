// What the dictionary holds about users' objects, as members come and go.
#pragma once

#include "pg/cluster/members.hpp"

namespace spindle::pg {

// In a database that has just become scalable.
void register_existing_objects();

// Records every table at a new member, which has the schema, in the transaction that is open there.
void hand_tables_to(Session& member);

// Leaves no record at the `remaining` members that names the node. Moves sequences' homes, and throws
// if it holds rows or is a table's home.
void release_objects_from(const Member& node, std::span<const Member> remaining);

}  // namespace spindle::pg
