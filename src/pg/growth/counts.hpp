// A table's row counts, as its home remembers them: each node is counted again only if it may have changed.
#pragma once

#include "pg/growth/census.hpp"
#include "pg/growth/neighbours.hpp"

namespace spindle::pg {

class Counts {
 public:
  // Inside a transaction: the size of every segment, good enough that exact ones would call for the same.
  std::vector<core::SegmentSize> update(Oid relid, const core::Placement& placement);
  void clear() { nodes_.clear(); }

  // Rows that a segment may reach before something is due.
  void set_capacity(int64_t capacity) { capacity_ = capacity; }

  // None unless the node has been counted.
  [[nodiscard]] std::optional<TallySlot> slot_at(NodeId node) const;
  void note_tally(NodeId node, const core::Writes& tally) { nodes_.at(node).tally = tally; }

  [[nodiscard]] bool may_be_outdated() const;
  [[nodiscard]] bool worth_updating() const;

 private:
  // What decides which of a node's rows count for which segment.
  struct Shape {
    uint64_t stamp = 0;
    std::vector<core::Key> lower_bounds;
    bool operator==(const Shape&) const = default;
  };
  struct Count {
    Shape shape;
    std::vector<core::SegmentSize> sizes;  // Of the node's own segments.
    TallySlot slot{};
    core::Writes counted;  // The tally that the sizes include for certain.
    core::Writes tally;
    core::Duration cost{};
    Clock::time_point at;
  };

  static Shape shape_at(NodeId node, const core::Placement& placement);
  [[nodiscard]] core::CountAge age_of(const Count& count) const;

  std::map<NodeId, Count> nodes_;
  int64_t capacity_ = 0;
};

}  // namespace spindle::pg
