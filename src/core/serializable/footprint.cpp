#include "core/serializable/footprint.hpp"

namespace spindle::core {

void Footprint::read(Table table, const RowSet& rows, std::span<const NodeId> nodes) {
  rows_read_[table].unite(rows);
  for (const NodeId node : nodes) visits_[node][table].reads = true;
}

void Footprint::write(Table table, std::span<const NodeId> nodes) {
  for (const NodeId node : nodes) visits_[node][table].writes = true;
}

void Footprint::forget(Table table) {
  rows_read_.erase(table);
  for (auto& [node, tables] : visits_) tables.erase(table);
  std::erase_if(visits_, [](const auto& visit) { return visit.second.empty(); });
}

void Footprint::forget_bounds() {
  for (auto& [table, rows] : rows_read_) rows = RowSet::all();
}

}  // namespace spindle::core
