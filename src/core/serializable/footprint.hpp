// What a SERIALIZABLE transaction has read and written, and so what each node must do before it may commit.
#pragma once

#include <map>
#include <span>

#include "core/base/ids.hpp"
#include "core/reads/row_set.hpp"

namespace spindle::core {

// How a committing transaction has used a table at a node.
struct Use {
  bool reads = false;
  bool writes = false;

  bool operator==(const Use&) const = default;
  static auto fields(auto& self) { return std::tie(self.reads, self.writes); }
};

class Footprint {
 public:
  using Table = uint32_t;
  // In order of node, which is the order in which to lock.
  using Visits = std::map<NodeId, std::map<Table, Use>>;

  void read(Table table, const RowSet& rows, std::span<const NodeId> nodes);
  // What was read of the table may by now be at these nodes too.
  void extend(Table table, std::span<const NodeId> nodes) { read(table, RowSet::none(), nodes); }
  void write(Table table, std::span<const NodeId> nodes);
  void forget(Table table);
  // From now on, each table that was read counts as read in full.
  void forget_bounds();

  [[nodiscard]] const Visits& visits() const { return visits_; }
  // The same at every node, since rows may have moved from any to any.
  [[nodiscard]] const RowSet& rows_read(Table table) const { return rows_read_.at(table); }

 private:
  Visits visits_;
  std::map<Table, RowSet> rows_read_;
};

}  // namespace spindle::core
