// Which nodes have lately let a request time out. Finding that out takes seconds, so work that can do without a
// node asks here first. A node that refuses connections is found out at once, and is not listed.
#pragma once

#include "pg/base/error.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {

void note_silence(NodeId node);
void note_sign_of_life(NodeId node);
bool is_silent(NodeId node);

// For a process that cannot ask the node itself. A background job takes the suspicion, and asks.
void suspect_silence(NodeId node);
bool take_suspicion(NodeId node);

struct Poll {
  std::vector<std::string> replies;
  std::vector<std::pair<NodeId, Error>> unreachable;
  std::vector<NodeId> unheard;  // Those, and the silent ones.
};

// Calls a service at once at those of the nodes that are not silent, for whatever replies can be had.
Poll poll(const Service& service, std::span<const NodeId> nodes, std::string_view request = {}, Stay stay = Stay::kNo);

}  // namespace spindle::pg
