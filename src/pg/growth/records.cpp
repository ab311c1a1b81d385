#include "pg/growth/records.hpp"

#include "pg/base/sql.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/catalog/tables.hpp"

namespace spindle::pg {

bool agrees_with(Oid relid, const core::Placement& placement, Snapshot snapshot) {
  const LayoutPtr record = recorded_layout(relid, snapshot);
  return record->placement().table == placement.table &&
         record->placement().stamp_of(this_node()) == placement.stamp_of(this_node());
}

Error move_in_doubt(NodeId node) {
  return {ERRCODE_OBJECT_IN_USE,
          fmt::format("an earlier move is still in doubt at node \"{}\"", node_entry(node).name)};
}

TransactionId record_writer(Oid relid) {
  const TextRows rows =
      run_sql_as_site("SELECT xmin FROM sd.table_entry WHERE relid = $1::oid", {std::to_string(relid)});
  return static_cast<TransactionId>(std::stoul(rows.at(0).at(0).value()));
}

}  // namespace spindle::pg
