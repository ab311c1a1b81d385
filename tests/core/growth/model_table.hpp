// A table of integer keys on imaginary nodes, grown by the same steps as a real one.
#pragma once

#include <map>
#include <set>

#include "core/growth/plan.hpp"

namespace spindle::core {

class ModelTable {
 public:
  // Its home is node 1, and nodes 1 to `host_count` take segments.
  ModelTable(int64_t capacity, uint32_t host_count, bool keyed = true);

  // Without a key, rows go to the first holder.
  void insert(int key);
  void insert_range(int first, int end);
  void erase_range(int first, int end);

  // Does all that is due, and returns how many rows moved. Throws if that never ends, or if at any step a row is
  // not where the placement says, or a node's rows change and its stamp does not.
  int64_t settle(int64_t increment_rows = 1'000'000);

  [[nodiscard]] Survey survey() const;
  [[nodiscard]] std::vector<int64_t> segment_rows() const;

  Placement placement;
  std::vector<Host> hosts;
  bool splittable = true;
  bool fills_tail = false;

 private:
  using Rows = std::multiset<int>;

  [[nodiscard]] std::vector<int> keys_of(size_t segment) const;
  [[nodiscard]] Division divide(size_t segment, int64_t capacity) const;
  int64_t carry_out(const Move& move, int64_t increment_rows);

  std::map<NodeId, Rows> rows_;
};

}  // namespace spindle::core
