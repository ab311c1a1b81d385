// Where to cut a segment that has outgrown its capacity.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace spindle::core {

int64_t parts_needed(int64_t rows, int64_t capacity);

// Positions in key order at which new parts should begin. Even parts differ by at most one row. Filled parts leave
// the remainder to the last, which suits ascending keys: the others will not grow, and little has to move.
std::vector<int64_t> even_cuts(int64_t rows, int64_t capacity);
std::vector<int64_t> filled_cuts(int64_t rows, int64_t capacity);

// Whether a segment grew by keys that ascend over time, rather than by one load or by a lowered capacity. Takes the
// ages of rows sampled in key order, the last row among them, and the age of the placement, all in transactions.
bool grew_at_its_end(std::span<const int64_t> row_ages, int64_t placement_age);

// Rows with equal keys cannot be parted, so each wanted cut goes to the nearer end of the run that it falls in.
class CutChooser {
 public:
  explicit CutChooser(std::vector<int64_t> wanted) : wanted_(std::move(wanted)) {}

  // Told of each run of equal keys in order, as positions [start, end), says whether a part begins with it.
  bool cuts_before(int64_t start, int64_t end, bool is_last_run);

 private:
  std::vector<int64_t> wanted_;
  size_t next_ = 0;
};

}  // namespace spindle::core
