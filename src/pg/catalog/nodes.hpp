// The nodes of this database, as sd.node_entry has them. Cached until that table changes.
#pragma once

#include "core/base/ids.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

using core::NodeId;

enum class NodeRole : uint8_t { kServer, kClient, kPeer };

struct NodeEntry {
  NodeId id{};
  std::string name;
  std::string url;  // With its password: never shown to users.
  NodeRole role = NodeRole::kPeer;
  bool leaving = false;  // Being drained: it takes no new segments.

  [[nodiscard]] bool takes_segments() const { return role != NodeRole::kClient && !leaving; }
};

// Whether this database has the extension and this site is one of its nodes. If not, every hook stands aside.
// False outside a transaction.
bool is_scalable_database();

// These require a scalable database.
NodeId this_node();
NodeRole this_role();
// Throws if the node is not, or no longer, a member.
NodeEntry node_entry(NodeId id);
// In order of id, which is the order in which to lock.
std::vector<NodeEntry> node_entries();
std::vector<NodeId> all_nodes();
// The same, and no node joins or leaves until this transaction ends.
std::vector<NodeId> hold_all_nodes();
// Those that may hold rows.
std::vector<NodeId> storing_nodes();

// A relation in schema sd, or InvalidOid without the extension.
Oid dictionary_relation(const char* name);

void install_node_cache();

}  // namespace spindle::pg
