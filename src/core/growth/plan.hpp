// What a table needs next, decided from a survey alone.
//
// Splits come first. They need keys from the rows, so they take two calls: overfull_segments() says which to cut,
// and split() takes the cuts and gives the parts to nodes. With none due, plan_moves() merges, drains and balances.
// Repeating this on unchanging rows ends with nothing due, and a few more or fewer rows do not undo a step: parts
// are larger than half the capacity, while neighbours merge only if together they are smaller.
#pragma once

#include "core/growth/move.hpp"
#include "core/growth/survey.hpp"

namespace spindle::core {

inline constexpr int64_t kSegmentsPerHost = 16;

// The table's capacity, doubled until splitting by it stays within kSegmentsPerHost.
int64_t effective_capacity(const Survey& survey);

// Whether one more host would be put to use at once.
bool wants_another_host(const Survey& survey);

// Segments of a keyed table that are over the effective capacity and can be cut.
std::vector<size_t> overfull_segments(const Survey& survey);

struct Part {
  Key lower;  // Unused for a segment's first part.
  int64_t rows = 0;

  static auto fields(auto& self) { return std::tie(self.lower, self.rows); }
};

struct Division {
  size_t segment = 0;
  std::vector<Part> parts;
};

struct Split {
  Placement placement;  // The next version: cut, with every part where its rows still are.
  std::vector<Move> moves;
};

// Divisions are in order of segment.
Split split(const Survey& survey, std::span<const Division> divisions);

// To be carried out in order.
std::vector<Move> plan_moves(const Survey& survey);

// The next version without any mention of the leaving nodes that hold no rows, if it has one.
std::optional<Placement> without_leavers(const Survey& survey, std::span<const NodeId> leaving);

}  // namespace spindle::core
