// How a node gives up its rows, and its place in a database.
//
// It is first marked as leaving in every database concerned, then drained in each, and only then taken off the
// lists. A failure on the way clears the marks; rows that have moved stay where they are.
#pragma once

#include "pg/cluster/directory.hpp"

namespace spindle::pg {

// In all its databases. A client is drained first.
void change_role(const Directory& directory, const Member& node, const std::string& role);

// Takes the node out of these databases, and drops them there. Leaving the root is leaving the cluster.
// A node that is down can go only if it holds nothing.
void withdraw(const Directory& directory, const Member& node, const std::vector<std::string>& databases);

}  // namespace spindle::pg
