// A move, and how each of its increments changes the placement.
//
// A move of a keyed table makes a range of keys into one segment at the destination. It eats into the source's
// segment from below, so every placement on the way is complete:
//
//   [0..99 at 1][100.. at 1]   ->   [0..99 at 1][100..139 at 2][140.. at 1]   ->   [0..99 at 1][100.. at 2]
//
// A merge is a move whose range spans two segments. Without a key, a move is a number of rows.
#pragma once

#include <string_view>

#include "core/placement/placement.hpp"

namespace spindle::core {

enum class Reason : uint8_t { kSplit, kMerge, kBalance, kDrain, kGather };

std::string_view to_string(Reason reason);

struct Move {
  Reason reason{};
  NodeId source{};
  NodeId destination{};
  Key lower;  // Inclusive. Both are bounds in the placement, or empty for an open end.
  Key upper;
  int64_t rows = 0;             // Expected; without a key, to be moved.
  bool empties_source = false;  // Without a key: it goes on until the source has no rows, and ends its segment.

  bool operator==(const Move&) const = default;
  static auto fields(auto& self) {
    return std::tie(self.reason, self.source, self.destination, self.lower, self.upper, self.rows, self.empties_source);
  }
};

// The bound that ends a segment. Empty for the last.
Key upper_bound_of(const Placement& placement, size_t segment);

// Whether the placement still has the bounds and owners that the move was planned for.
bool applies_to(const Move& move, const Placement& placement);

// The segment that gives up rows next. None if only a bound between segments at the destination is left to remove.
std::optional<size_t> giving_segment(const Move& move, const Placement& placement);

// What one increment took from the giving segment.
struct Increment {
  int64_t rows = 0;
  bool took_all = true;
  Key rest;  // Otherwise, with a key: the lowest that stayed.

  static auto fields(auto& self) { return std::tie(self.rows, self.took_all, self.rest); }
};

// Makes the next version of the placement, and returns whether it finishes the move. `moved` includes the increment.
bool apply(const Move& move, const Increment& increment, int64_t moved, Placement& placement);

// Where each increment records its placement, in order of id.
std::vector<NodeId> nodes_involved(const Move& move, const Placement& placement);

// Makes the next version, in which every row is at one node.
void gather_at(NodeId node, Placement& placement);

// Makes the next version, with another key. Unless the new key is empty, every row must be at one node.
void change_key(std::vector<std::string> key, bool declared, Placement& placement);

}  // namespace spindle::core
