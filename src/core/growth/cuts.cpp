#include "core/growth/cuts.hpp"

#include <algorithm>
#include <functional>

namespace spindle::core {

int64_t parts_needed(int64_t rows, int64_t capacity) { return rows <= capacity ? 1 : (rows - 1) / capacity + 1; }

std::vector<int64_t> even_cuts(int64_t rows, int64_t capacity) {
  const int64_t parts = parts_needed(rows, capacity);
  std::vector<int64_t> cuts;
  for (int64_t part = 1; part < parts; ++part) cuts.push_back(part * (rows / parts) + std::min(part, rows % parts));
  return cuts;
}

std::vector<int64_t> filled_cuts(int64_t rows, int64_t capacity) {
  std::vector<int64_t> cuts;
  for (int64_t part = 1; part < parts_needed(rows, capacity); ++part) cuts.push_back(part * capacity);
  return cuts;
}

bool grew_at_its_end(std::span<const int64_t> row_ages, int64_t placement_age) {
  return !row_ages.empty() && std::ranges::is_sorted(row_ages, std::greater{}) && row_ages.back() < row_ages.front() &&
         row_ages.back() < placement_age;
}

bool CutChooser::cuts_before(int64_t start, int64_t end, bool is_last_run) {
  if (start == 0) return false;
  const int64_t reach = is_last_run ? end - 1 : start + (end - start) / 2;
  const size_t first = next_;
  while (next_ < wanted_.size() && wanted_[next_] <= reach) ++next_;
  return next_ > first;
}

}  // namespace spindle::core
