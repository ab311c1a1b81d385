#include "core/placement/placement.hpp"

#include <fmt/format.h>

#include <algorithm>

namespace spindle::core {

Placement Placement::whole(TableId table, NodeId home, int64_t capacity, std::vector<std::string> key) {
  Placement placement;
  placement.table = table;
  placement.home = home;
  placement.capacity = capacity;
  placement.key = std::move(key);
  placement.segments = {{{}, home}};
  placement.advance({&home, 1});
  return placement;
}

void Placement::advance(std::span<const NodeId> changed) {
  ++version;
  for (const NodeId node : changed) {
    const auto stamp = std::ranges::find(stamps, node, &Stamp::node);
    if (stamp == stamps.end()) {
      stamps.push_back({node, version});
    } else {
      stamp->version = version;
    }
  }
}

uint64_t Placement::stamp_of(NodeId node) const {
  const auto stamp = std::ranges::find(stamps, node, &Stamp::node);
  return stamp == stamps.end() ? 0 : stamp->version;
}

size_t Placement::segment_of(const Probe& probe) const {
  size_t low = 0;
  size_t high = segments.size();
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    (probe(middle) < 0 ? high : low) = middle;
  }
  return low;
}

std::vector<NodeId> Placement::nodes_of(size_t first, size_t last) const {
  std::vector<NodeId> found;
  for (size_t i = first; i <= last; ++i) found.push_back(segments[i].node);
  std::ranges::sort(found);
  found.erase(std::unique(found.begin(), found.end()), found.end());
  return found;
}

std::vector<NodeId> Placement::nodes() const { return nodes_of(0, segments.size() - 1); }

bool Placement::holds_rows(NodeId node) const {
  return std::ranges::find(segments, node, &Segment::node) != segments.end();
}

bool Placement::wholly_at(NodeId node) const {
  return std::ranges::all_of(segments, [node](const Segment& segment) { return segment.node == node; });
}

std::string Placement::describe_rows_at(NodeId node) const {
  if (wholly_at(node)) return "all rows";
  if (!keyed()) return "some rows";
  std::vector<std::string> ranges;
  for (size_t first = 0; first < segments.size(); ++first) {
    if (segments[first].node != node) continue;
    size_t end = first;
    while (end < segments.size() && segments[end].node == node) ++end;
    std::string range = "keys";
    if (first > 0) range += " from " + to_string(segments[first].lower);
    if (end < segments.size()) range += (first > 0 ? " and below " : " below ") + to_string(segments[end].lower);
    ranges.push_back(std::move(range));
    first = end;
  }
  return fmt::format("{}", fmt::join(ranges, ", "));
}

std::string to_string(const Key& key) {
  std::vector<std::string> values;
  for (const auto& value : key) values.push_back(value.value_or("NULL"));
  return values.size() == 1 ? values.front() : fmt::format("({})", fmt::join(values, ", "));
}

}  // namespace spindle::core
