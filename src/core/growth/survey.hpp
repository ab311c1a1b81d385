// What the decisions about one table are made from.
#pragma once

#include "core/placement/placement.hpp"

namespace spindle::core {

struct SegmentSize {
  int64_t rows = 0;
  bool divisible = true;  // False if all its rows have the same key.

  bool operator==(const SegmentSize&) const = default;
  static auto fields(auto& self) { return std::tie(self.rows, self.divisible); }
};

// A node that takes segments: neither a client nor leaving.
struct Host {
  NodeId id{};
  int64_t load = 0;  // Of all its tables, in any unit.
  bool reachable = true;
};

struct Survey {
  Placement placement;
  std::vector<SegmentSize> sizes;  // One per segment.
  std::vector<Host> hosts;
  bool splittable = true;

  [[nodiscard]] bool is_host(NodeId node) const;
  [[nodiscard]] int64_t rows() const;
  [[nodiscard]] int64_t rows_at(NodeId node) const;

  // Where the next segment should go: to a reachable host, if possible one with none of the table, then the one with
  // the fewest of its rows, then the least loaded. There must be a host.
  [[nodiscard]] NodeId emptiest_host() const;
};

}  // namespace spindle::core
