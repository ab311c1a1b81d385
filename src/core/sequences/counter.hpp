// The arithmetic of a sequence: which values a request gets, and what must be logged before it does.
//
// A sequence logs a position some values ahead of its real one, so that most draws need no log record and a crash
// skips values instead of repeating them. With increment 1, the first draw gets 1 and logs 33; the next 32 log nothing.
#pragma once

#include <cstdint>
#include <optional>
#include <tuple>

namespace spindle::core {

struct Series {
  int64_t increment = 1;
  int64_t minimum = 1;
  int64_t maximum = INT64_MAX;
  int64_t cache = 1;  // How many values a session takes at a time.
  bool cycles = false;

  // The bound that the values approach.
  [[nodiscard]] int64_t limit() const { return increment > 0 ? maximum : minimum; }
  // The value so many steps on, or back if negative. It must exist.
  [[nodiscard]] int64_t step(int64_t value, int64_t steps) const;
};

struct Position {
  int64_t last_value = 1;
  int64_t logged_ahead = 0;  // How many values after it the log already covers.
  bool is_called = false;    // If not, last_value is the next value.

  bool operator==(const Position&) const = default;
  static auto fields(auto& self) { return std::tie(self.last_value, self.logged_ahead, self.is_called); }
};

// Consecutive values, which never wrap around.
struct Grant {
  int64_t first = 0;
  int64_t count = 0;
  Position position;               // Where the sequence stands afterwards.
  std::optional<Position> to_log;  // Where it must stand after a crash, unless the log covers the grant already.
};

// Takes one cache of values, or as many whole caches as fit both `wanted` and half of what is left: values that the
// caller may yet hand back should not exhaust the sequence for others. Nothing if the sequence is exhausted.
std::optional<Grant> draw(const Series& series, const Position& position, int64_t wanted, bool must_log);

// How many values to ask for, when a statement has used up `drawn`. A short statement takes no more than it needs.
int64_t block_size_after(int64_t drawn);

}  // namespace spindle::core
