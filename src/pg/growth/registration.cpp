#include "pg/growth/registration.hpp"

#include "pg/base/error.hpp"
#include "pg/base/settings.hpp"
#include "pg/growth/keys.hpp"
#include "pg/remote/placements.hpp"

namespace spindle::pg {
namespace {

core::TableId new_table_id() {
  core::TableId id{};
  if (!pg_strong_random(&id, sizeof id)) throw Error{ERRCODE_INTERNAL_ERROR, "could not generate a table id"};
  return id;
}

NodeId home_for(Oid relid) {
  if (node_entry(this_node()).takes_segments() || call([=] { return get_rel_relkind(relid); }) == RELKIND_MATVIEW) {
    return this_node();
  }
  const auto nodes = node_entries();
  const auto other = std::ranges::find_if(nodes, &NodeEntry::takes_segments);
  return other != nodes.end() ? other->id : this_node();
}

}  // namespace

void register_table(Oid relid) {
  const auto placement =
      core::Placement::whole(new_table_id(), home_for(relid), settings.segment_capacity, primary_key_of(relid));
  publish_placement(relid, placement, all_nodes());
}

}  // namespace spindle::pg
