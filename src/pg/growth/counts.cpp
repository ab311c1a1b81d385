#include "pg/growth/counts.hpp"

namespace spindle::pg {

Counts::Shape Counts::shape_at(NodeId node, const core::Placement& placement) {
  Shape shape{placement.stamp_of(node)};
  for (const core::Segment& segment : placement.segments) {
    if (segment.node == node) shape.lower_bounds.push_back(segment.lower);
  }
  return shape;
}

core::CountAge Counts::age_of(const Count& count) const {
  core::CountAge age{.writes = count.tally - count.counted,
                     .headroom = capacity_,
                     .only_segment = nodes_.size() == 1 && count.sizes.size() == 1,
                     .cost = count.cost};
  if (age.writes == core::Writes{}) return age;
  age.elapsed = std::chrono::duration_cast<core::Duration>(Clock::now() - count.at);
  for (const core::SegmentSize& size : count.sizes) {
    age.rows += size.rows;
    age.headroom = std::min(age.headroom, capacity_ - size.rows);
  }
  return age;
}

std::vector<core::SegmentSize> Counts::update(Oid relid, const core::Placement& placement) {
  const std::vector<NodeId> holders = placement.nodes();
  std::erase_if(nodes_, [&](const auto& entry) { return !placement.holds_rows(entry.first); });
  capacity_ = placement.capacity;
  std::vector<NodeId> outdated;
  for (const NodeId node : holders) {
    const auto known = nodes_.find(node);
    if (known != nodes_.end() && known->second.shape == shape_at(node, placement)) {
      core::CountAge age = age_of(known->second);
      age.only_segment = placement.segments.size() == 1;
      if (!core::may_be_outdated(age)) continue;
    }
    outdated.push_back(node);
  }
  for (size_t i = 0; const Census& census : take_census(outdated, relid, placement)) {
    const NodeId node = outdated[i++];
    Count& count = nodes_[node] = {shape_at(node, placement),      {},          census.slot, census.tally, census.tally,
                                   core::Duration{census.took_us}, Clock::now()};
    if (census.had_writers) --count.counted.unknown;
    for (size_t segment = 0; segment < placement.segments.size(); ++segment) {
      if (placement.segments[segment].node == node) count.sizes.push_back(census.sizes.at(segment));
    }
  }
  std::map<NodeId, size_t> used;
  std::vector<core::SegmentSize> sizes;
  sizes.reserve(placement.segments.size());
  for (const core::Segment& segment : placement.segments) {
    sizes.push_back(nodes_.at(segment.node).sizes.at(used[segment.node]++));
  }
  return sizes;
}

std::optional<TallySlot> Counts::slot_at(NodeId node) const {
  const auto count = nodes_.find(node);
  return count != nodes_.end() ? std::optional{count->second.slot} : std::nullopt;
}

bool Counts::may_be_outdated() const {
  return std::ranges::any_of(nodes_, [this](const auto& entry) { return core::may_be_outdated(age_of(entry.second)); });
}

bool Counts::worth_updating() const {
  return std::ranges::any_of(nodes_,
                             [this](const auto& entry) { return core::worth_recounting(age_of(entry.second)); });
}

}  // namespace spindle::pg
