#include "core/growth/pacing.hpp"

#include <algorithm>

namespace spindle::core {

using namespace std::chrono_literals;

namespace {

Duration doubled(Duration first, int times, Duration limit) {
  return std::min(first * (1 << std::min(times, 16)), limit);
}

}  // namespace

Writes Writes::operator-(const Writes& earlier) const {
  return {inserted - earlier.inserted, deleted - earlier.deleted, updated - earlier.updated, unknown - earlier.unknown};
}

bool may_be_outdated(const CountAge& count) {
  const Writes& writes = count.writes;
  if (writes == Writes{}) return false;
  return !count.only_segment || writes.unknown > 0 || writes.inserted > count.headroom;
}

bool worth_recounting(const CountAge& count) {
  if (!may_be_outdated(count)) return false;
  const Writes& writes = count.writes;
  // Segments filled by ascending keys have no headroom for good, so a few inserts say little.
  const bool likely = writes.inserted > std::max(count.headroom, count.rows / 32) || writes.deleted > count.rows / 4;
  const bool possible = writes.inserted > 0 || writes.deleted > 0 || writes.unknown > 0;
  const Duration cost = std::max<Duration>(count.cost, 1ms);
  if (likely) return count.elapsed >= 10 * cost;
  return count.elapsed >= (possible ? 200 : 2000) * cost;  // Updates matter only if they change keys, as few do.
}

int64_t next_increment_rows(int64_t rows, Duration took) {
  constexpr Duration kAim = 25ms;
  constexpr int64_t kMostRows = 200'000;
  const int64_t fitting = rows * kAim.count() / std::max<int64_t>(took.count(), 1);
  // One stall of the machine should not undo what has been learned.
  return std::clamp<int64_t>(std::clamp(fitting, rows / 2, rows * 4), 1, kMostRows);
}

Duration lock_patience(int failures) { return doubled(25ms, failures / 2, 100ms); }

Duration retry_delay(int failures, bool awaited) { return doubled(10ms, failures, awaited ? 200ms : 2s); }

}  // namespace spindle::core
