// Where a table's rows are.
//
// A table is cut by its key into segments; each holds the keys from its lower bound up to the next segment's:
//
//   key (id)   segment 0: ..99 at node 1   segment 1: 100..199 at node 2   segment 2: 200.. at node 1
//
// A table without a key has one segment per node, all without bounds, and any of them may hold any row.
//
// Every change makes a new version. The table's home has the latest; a change is also recorded at the nodes whose
// rows it touches, and only there. A node's stamp is the version that last changed what the node holds, so two
// versions with the same stamp for a node agree on that node's rows. That makes checking an image one comparison.
//
// Keys are opaque here: their order is PostgreSQL's, and reaches us through a Probe.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include "core/base/ids.hpp"

namespace spindle::core {

// One value per key column, as text. NULL sorts last.
using Key = std::vector<std::optional<std::string>>;

// Compares a search key with the lower bound of the given segment (never 0): negative if the key sorts before it.
using Probe = std::function<int(size_t segment)>;

struct Segment {
  Key lower;  // Inclusive. Empty for the first segment.
  NodeId node{};

  bool operator==(const Segment&) const = default;
  static auto fields(auto& self) { return std::tie(self.lower, self.node); }
};

struct Stamp {
  NodeId node{};
  uint64_t version = 0;

  bool operator==(const Stamp&) const = default;
  static auto fields(auto& self) { return std::tie(self.node, self.version); }
};

struct Placement {
  TableId table{};
  uint64_t version = 0;
  NodeId home{};
  int64_t capacity = 0;          // Rows that a segment may hold.
  std::vector<std::string> key;  // Column names; attribute numbers differ between sites.
  bool key_declared = false;     // Chosen by the user, rather than following the primary key.
  std::vector<Segment> segments;
  std::vector<Stamp> stamps;

  // A new table: one segment, at its home.
  static Placement whole(TableId table, NodeId home, int64_t capacity, std::vector<std::string> key);

  // Starts the next version, in which the rows at `changed` nodes differ from this one.
  void advance(std::span<const NodeId> changed);

  [[nodiscard]] bool keyed() const { return !key.empty(); }
  [[nodiscard]] uint64_t stamp_of(NodeId node) const;

  // The segment that holds a key. The table must be keyed.
  [[nodiscard]] size_t segment_of(const Probe& probe) const;

  // The nodes that hold segments `first` to `last`, or any segment: each once, in order of id.
  [[nodiscard]] std::vector<NodeId> nodes_of(size_t first, size_t last) const;
  [[nodiscard]] std::vector<NodeId> nodes() const;
  [[nodiscard]] bool holds_rows(NodeId node) const;
  [[nodiscard]] bool wholly_at(NodeId node) const;

  // The rows at a node, for people: `keys below 100, keys from 200`.
  [[nodiscard]] std::string describe_rows_at(NodeId node) const;

  bool operator==(const Placement&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.table, self.version, self.home, self.capacity, self.key, self.key_declared, self.segments,
                    self.stamps);
  }
};

// `7`, or `(7, north)` for several columns.
std::string to_string(const Key& key);

}  // namespace spindle::core
