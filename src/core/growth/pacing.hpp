// How often to count, how much to move at once, and how long to give way: what keeps growth out of users' way.
#pragma once

#include <chrono>
#include <cstdint>
#include <tuple>

namespace spindle::core {

using Duration = std::chrono::microseconds;

// Rows written to one table at one node. Each number may be too high, but never too low.
struct Writes {
  int64_t inserted = 0;
  int64_t deleted = 0;
  int64_t updated = 0;
  int64_t unknown = 0;  // Transactions that may have done anything.

  Writes operator-(const Writes& earlier) const;
  bool operator==(const Writes&) const = default;
  static auto fields(auto& self) { return std::tie(self.inserted, self.deleted, self.updated, self.unknown); }
};

// What is known of a node's rows of a table since they were counted.
struct CountAge {
  Writes writes;
  int64_t rows = 0;
  int64_t headroom = 0;       // Rows that its fullest segment could still take.
  bool only_segment = false;  // Of the whole table: then nothing but a split can become due.
  Duration cost{};
  Duration elapsed{};
};

// Whether the writes could have made anything due.
bool may_be_outdated(const CountAge& count);

// Whether to count again unasked. The likelier it is that something is due, the more of the time counting may take.
bool worth_recounting(const CountAge& count);

// Rows for the next increment of a move, so that it holds its lock for about 25 ms.
inline constexpr int64_t kFirstIncrementRows = 64;
int64_t next_increment_rows(int64_t rows, Duration took);

// Both grow with the number of failures in a row.
Duration lock_patience(int failures);
Duration retry_delay(int failures, bool awaited);

}  // namespace spindle::core
