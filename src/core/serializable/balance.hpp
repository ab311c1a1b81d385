// The rows that have come since a snapshot, less those that have gone, as a sum of their digests.
//
// A row that only moved has gone at one node and come at another. So the nodes' balances add up to zero when the
// table holds the same rows as before, wherever they are.
#pragma once

#include <cstdint>
#include <tuple>

namespace spindle::core {

struct Balance {
  uint64_t low = 0;
  uint64_t high = 0;

  void add(const Balance& other) { *this = {low + other.low, high + other.high}; }
  void subtract(const Balance& other) { *this = {low - other.low, high - other.high}; }
  [[nodiscard]] bool is_even() const { return low == 0 && high == 0; }

  static auto fields(auto& self) { return std::tie(self.low, self.high); }
};

}  // namespace spindle::core
