#pragma once

#include <chrono>
#include <optional>

#include "cli/cluster.hpp"
#include "cli/connection.hpp"

// Which sites are nodes of the scalable database.
namespace spindle::cli {

// A connection to the first running site that is a node, since any one may be down, dropped or not yet joined.
std::optional<Connection> connect_to_a_node(const Cluster& cluster, std::chrono::seconds statement_timeout = {});

// Creates the scalable database if the cluster is new, and deals with each site that no earlier call has dealt with:
// makes it a node if `join`, and otherwise leaves that to the user for good. All sites must be serving.
void enroll_new_sites(Cluster& cluster, bool join);

}  // namespace spindle::cli
