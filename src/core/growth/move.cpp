#include "core/growth/move.hpp"

#include <algorithm>
#include <array>

namespace spindle::core {
namespace {

using Segments = std::vector<Segment>;

// The segments from a move's lower bound to its upper one. Empty if either bound is gone.
template <class S>
auto range_of(const Move& move, S& segments) {
  const auto first = std::ranges::find(segments, move.lower, &Segment::lower);
  const auto end = move.upper.empty() ? segments.end() : std::ranges::find(segments, move.upper, &Segment::lower);
  const bool intact = first < end && (move.upper.empty() || end != segments.end());
  return std::ranges::subrange{intact ? first : end, end};
}

bool apply_keyed(const Move& move, const Increment& increment, Placement& placement) {
  Segments& segments = placement.segments;
  if (const auto giver = giving_segment(move, placement)) {
    segments[*giver].node = move.destination;
    const auto next = segments.begin() + static_cast<ptrdiff_t>(*giver) + 1;
    if (!increment.took_all) segments.insert(next, {increment.rest, move.source});
  }
  const auto joined = std::ranges::unique(range_of(move, segments), {}, &Segment::node);
  segments.erase(joined.begin(), joined.end());
  return !giving_segment(move, placement);
}

bool apply_keyless(const Move& move, const Increment& increment, int64_t moved, Placement& placement) {
  // The source gives up its oldest rows, and scans go through the segments in order.
  if (!placement.holds_rows(move.destination)) {
    placement.segments.insert(std::ranges::find(placement.segments, move.source, &Segment::node),
                              {{}, move.destination});
  }
  if (increment.took_all && move.empties_source) std::erase(placement.segments, Segment{{}, move.source});
  return increment.took_all || (!move.empties_source && moved >= move.rows);
}

}  // namespace

std::string_view to_string(Reason reason) {
  constexpr std::array<std::string_view, 5> kNames{"split", "merge", "balance", "drain", "gather"};
  return kNames.at(static_cast<size_t>(reason));
}

Key upper_bound_of(const Placement& placement, size_t segment) {
  return segment + 1 < placement.segments.size() ? placement.segments[segment + 1].lower : Key{};
}

bool applies_to(const Move& move, const Placement& placement) {
  if (!placement.keyed()) return move.lower.empty() && move.upper.empty() && placement.holds_rows(move.source);
  const auto range = range_of(move, placement.segments);
  return !range.empty() && std::ranges::all_of(range, [&](const Segment& segment) {
    return segment.node == move.source || segment.node == move.destination;
  });
}

std::optional<size_t> giving_segment(const Move& move, const Placement& placement) {
  if (move.source == move.destination) return std::nullopt;
  const auto range = range_of(move, placement.segments);
  const auto giver = std::ranges::find(range, move.source, &Segment::node);
  if (giver == range.end()) return std::nullopt;
  return giver - placement.segments.begin();
}

bool apply(const Move& move, const Increment& increment, int64_t moved, Placement& placement) {
  std::vector<NodeId> changed;
  if (giving_segment(move, placement)) changed = {move.source, move.destination};
  placement.advance(changed);
  return placement.keyed() ? apply_keyed(move, increment, placement) : apply_keyless(move, increment, moved, placement);
}

std::vector<NodeId> nodes_involved(const Move& move, const Placement& placement) {
  std::vector<NodeId> nodes{placement.home, move.source, move.destination};
  std::ranges::sort(nodes);
  nodes.erase(std::ranges::unique(nodes).begin(), nodes.end());
  return nodes;
}

void gather_at(NodeId node, Placement& placement) {
  std::vector<NodeId> changed;
  if (!placement.wholly_at(node)) {
    changed = placement.nodes();
    changed.push_back(node);
  }
  placement.advance(changed);
  placement.segments = {{{}, node}};
}

void change_key(std::vector<std::string> key, bool declared, Placement& placement) {
  const std::vector<NodeId> holders = placement.nodes();
  placement.advance(holders);
  placement.key = std::move(key);
  placement.key_declared = declared;
  placement.segments.clear();
  for (const NodeId node : holders) placement.segments.push_back({{}, node});
}

}  // namespace spindle::core
