#include "pg/catalog/nodes.hpp"

#include "pg/base/relation_changes.hpp"
#include "pg/catalog/dictionary_scan.hpp"

extern "C" {
#include "commands/extension.h"
#include "commands/trigger.h"
#include "utils/inval.h"
#include "utils/plancache.h"
}

namespace spindle::pg {
namespace {

enum NodeEntryColumn : uint8_t { kId = 1, kName, kUrl, kRole, kIsSelf, kLeaving };

struct Membership {
  Oid schema = InvalidOid;
  Oid table = InvalidOid;
  std::vector<NodeEntry> nodes;
  std::optional<NodeId> self;
};

Membership cached;
bool cache_valid = false;

NodeRole role_named(std::string_view name) {
  if (name == "server") return NodeRole::kServer;
  return name == "client" ? NodeRole::kClient : NodeRole::kPeer;
}

Membership read_membership() {
  Membership found;
  if (call([] { return get_extension_oid("spindle", true); }) == InvalidOid) return found;
  found.schema = call([] { return get_namespace_oid("sd", true); });
  found.table = call([&] { return get_relname_relid("node_entry", found.schema); });
  if (found.table == InvalidOid) return found;
  for (DictionaryScan row{found.table}; row.next();) {
    const NodeId id{DatumGetUInt32(row[kId])};
    found.nodes.push_back(
        {id, row.bytes(kName), row.bytes(kUrl), role_named(row.bytes(kRole)), DatumGetBool(row[kLeaving])});
    if (DatumGetBool(row[kIsSelf])) found.self = id;
  }
  std::ranges::sort(found.nodes, {}, &NodeEntry::id);
  return found;
}

const Membership& membership() {
  while (!cache_valid) {
    cache_valid = true;  // An invalidation that arrives while we read must count.
    try {
      cached = read_membership();
    } catch (...) {
      cache_valid = false;
      throw;
    }
  }
  return cached;
}

void invalidate(Oid relid) {
  const bool nodes_changed = relid != InvalidOid && relid == cached.table;
  if (nodes_changed || relid == InvalidOid || cached.table == InvalidOid) cache_valid = false;
  if (nodes_changed) ResetPlanCache();  // Plans depend on this node's role.
}

}  // namespace

void install_node_cache() { watch_relations(invalidate); }

bool is_scalable_database() { return IsTransactionState() && MyDatabaseId != InvalidOid && membership().self; }

NodeId this_node() {
  if (const auto self = membership().self) return *self;
  throw Error{ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE, "this site is not a node of a scalable database"}.hint(
      "Register it with sd_create_node.");
}

NodeRole this_role() {
  const NodeId self = this_node();
  return std::ranges::find(cached.nodes, self, &NodeEntry::id)->role;
}

NodeEntry node_entry(NodeId id) {
  const auto& nodes = membership().nodes;
  const auto found = std::ranges::find(nodes, id, &NodeEntry::id);
  if (found != nodes.end()) return *found;
  throw Error{ERRCODE_UNDEFINED_OBJECT,
              fmt::format("node {} is not a member of this database", static_cast<uint32_t>(id))};
}

std::vector<NodeEntry> node_entries() { return membership().nodes; }

std::vector<NodeId> all_nodes() {
  std::vector<NodeId> ids;
  for (const NodeEntry& node : membership().nodes) ids.push_back(node.id);
  return ids;
}

std::vector<NodeId> storing_nodes() {
  std::vector<NodeId> nodes;
  for (const NodeEntry& node : node_entries()) {
    if (node.role != NodeRole::kClient || node.leaving) nodes.push_back(node.id);
  }
  return nodes;
}

std::vector<NodeId> hold_all_nodes() {
  call([table = membership().table] { LockRelationOid(table, RowShareLock); });
  return all_nodes();
}

Oid dictionary_relation(const char* name) {
  const Oid schema = membership().schema;
  return schema == InvalidOid ? InvalidOid : call([=] { return get_relname_relid(name, schema); });
}

}  // namespace spindle::pg

SPINDLE_SQL_FUNCTION(sd_node_entry_changed) {
  if (!CALLED_AS_TRIGGER(fcinfo)) throw spindle::pg::Error{ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED, "not a trigger"};
  CacheInvalidateRelcache(reinterpret_cast<TriggerData*>(fcinfo->context)->tg_relation);
  return 0;
}
