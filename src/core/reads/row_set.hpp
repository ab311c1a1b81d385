// The rows that a query may have read, present or not, described by bounds on their columns.
//
//   id IN (1, 2) AND day >= 5   is two boxes:   {id = 1, day >= 5}   {id = 2, day >= 5}
//
// A set may grow beyond what was asked for, to stay small. It never loses a row.
#pragma once

#include <compare>
#include <cstdint>
#include <set>
#include <string>
#include <tuple>
#include <vector>

namespace spindle::core {

// `column <strategy> value`. Only the sites give these a meaning.
struct Bound {
  std::string column;
  uint16_t strategy = 0;
  uint32_t type = 0;
  std::string value;

  auto operator<=>(const Bound&) const = default;
  static auto fields(auto& self) { return std::tie(self.column, self.strategy, self.type, self.value); }
};

// The rows that meet all these bounds.
using Box = std::vector<Bound>;

class RowSet {
 public:
  static constexpr size_t kMostBoxes = 10'000;

  static RowSet none() { return {}; }
  static RowSet all() { return of({}); }
  static RowSet of(Box box);

  void unite(const RowSet& other);
  void intersect(const RowSet& other);

  [[nodiscard]] bool is_all() const { return boxes_.contains({}); }
  [[nodiscard]] std::vector<Box> boxes() const { return {boxes_.begin(), boxes_.end()}; }

 private:
  std::set<Box> boxes_;
};

}  // namespace spindle::core
