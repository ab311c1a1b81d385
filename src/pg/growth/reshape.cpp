#include "pg/growth/reshape.hpp"

#include "pg/growth/keys.hpp"
#include "pg/growth/transfer.hpp"
#include "pg/remote/placements.hpp"
#include "pg/remote/service.hpp"

namespace spindle::pg {
namespace {

// The home if it holds rows, which spares its clients a hop; else another holder, if possible one that may keep them.
NodeId gathering_point(const core::Placement& placement) {
  const auto claim = [&](NodeId node) { return std::pair{node_entry(node).takes_segments(), node == placement.home}; };
  return std::ranges::max(placement.nodes(), {}, claim);
}

void gather(Oid relid, core::Placement& placement, NodeId destination) {
  for (const NodeId source : placement.nodes()) {
    if (source != destination) transfer(relid, placement, Claim{}, source, destination);
  }
  core::gather_at(destination, placement);
}

void publish_everywhere(Oid relid, const core::Placement& placement) {
  publish_placement(relid, placement, all_nodes());
  catch_up_command_counter();
}

}  // namespace

void gather_table(Oid relid) { gather_table_at(relid, gathering_point(latest_placement(relid))); }

void gather_table_at(Oid relid, NodeId destination) {
  core::Placement placement = latest_placement(relid);
  gather(relid, placement, destination);
  publish_everywhere(relid, placement);
}

// In one segment the rows lie right by any key. The growth job then splits it, without holding up the table's users.
void rekey_table(Oid relid, std::vector<std::string> key, bool declared) {
  core::Placement placement = latest_placement(relid);
  if (!key.empty() || why_unsplittable(relid, key)) gather(relid, placement, gathering_point(placement));
  core::change_key(std::move(key), declared, placement);
  publish_everywhere(relid, placement);
}

}  // namespace spindle::pg
