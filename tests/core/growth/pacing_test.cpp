#include "core/growth/pacing.hpp"

#include <gtest/gtest.h>

namespace spindle::core {
namespace {

using namespace std::chrono_literals;

CountAge large_table(Writes writes, Duration elapsed) {
  return {.writes = writes, .rows = 700'000, .headroom = 100'000, .cost = 50ms, .elapsed = elapsed};
}

TEST(Pacing, AnUnwrittenTableIsNeverCounted) {
  EXPECT_FALSE(may_be_outdated(large_table({}, 24h)));
  EXPECT_FALSE(worth_recounting(large_table({}, 24h)));
}

TEST(Pacing, TheLikelierASplitTheSoonerTheCount) {
  EXPECT_TRUE(worth_recounting(large_table({.inserted = 100'001}, 1s)));
  EXPECT_FALSE(worth_recounting(large_table({.inserted = 5}, 1s)));
  EXPECT_TRUE(worth_recounting(large_table({.inserted = 5}, 20s)));
  EXPECT_FALSE(worth_recounting(large_table({.updated = 5'000'000}, 20s)));
  EXPECT_TRUE(worth_recounting(large_table({.updated = 1}, 200s)));
}

TEST(Pacing, AnOnlySegmentIsCountedOnlyIfItMayBeOverfull) {
  CountAge count = large_table({.inserted = 100'000, .deleted = 5, .updated = 5}, 24h);
  count.only_segment = true;
  EXPECT_FALSE(may_be_outdated(count));
  count.writes = {.inserted = 100'001};
  EXPECT_TRUE(may_be_outdated(count));
  count.writes = {.unknown = 1};
  EXPECT_TRUE(may_be_outdated(count));
}

TEST(Pacing, IncrementsApproachTheirAimFromEitherSide) {
  for (const auto& [per_row, fitting] : {std::pair<Duration, int64_t>{1us, 25'000}, {5ms, 5}, {1s, 1}}) {
    int64_t rows = kFirstIncrementRows;
    for (int i = 0; i < 8; ++i) rows = next_increment_rows(rows, rows * per_row);
    EXPECT_EQ(rows, fitting);
  }
}

TEST(Pacing, WaitsAreBounded) {
  EXPECT_EQ(lock_patience(1'000'000), 100ms);
  EXPECT_EQ(retry_delay(1'000'000, false), 2s);
  EXPECT_EQ(retry_delay(1'000'000, true), 200ms);
}

}  // namespace
}  // namespace spindle::core
