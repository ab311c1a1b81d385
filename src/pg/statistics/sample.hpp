// A sample of a table's rows, and the table's size as the sample shows it.
#pragma once

#include <tuple>

#include "core/base/ids.hpp"
#include "pg/base/postgres.hpp"

namespace spindle::pg {

struct Size {
  double rows = 0;
  double pages = 0;

  Size& operator+=(const Size& other) {
    rows += other.rows;
    pages += other.pages;
    return *this;
  }
  bool operator==(const Size&) const = default;
  static auto fields(auto& self) { return std::tie(self.rows, self.pages); }
};

struct IndexSize {
  std::string name;
  Size size;

  static auto fields(auto& self) { return std::tie(self.name, self.size); }
};

struct NodeRows {
  core::NodeId node{};
  double rows = 0;

  static auto fields(auto& self) { return std::tie(self.node, self.rows); }
};

// What only the node that stores a column can tell, since the rows that it sends are shuffled and whole.
struct StoredColumn {
  double correlation = 0;  // Of its values with their order in storage.
  double values = 0;       // That are not null.
  double bytes = 0;        // That they take in their rows, where one that is stored out of line takes few.

  static auto fields(auto& self) { return std::tie(self.correlation, self.values, self.bytes); }
};

struct Sample {
  Size size;
  std::vector<NodeRows> rows_by_node;
  std::vector<IndexSize> indexes;
  std::vector<std::string> rows;      // Each as RowCodec writes it, in no order.
  std::vector<StoredColumn> columns;  // But for those that are dropped.

  static auto fields(auto& self) {
    return std::tie(self.size, self.rows_by_node, self.indexes, self.rows, self.columns);
  }
};

// From every node, whatever the current role may see. Wide rows make it smaller than `wanted`, which may be 0.
Sample sample_whole_table(Oid relid, size_t wanted);

}  // namespace spindle::pg
