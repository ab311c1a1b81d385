#include "core/snapshot/clock.hpp"

#include <gtest/gtest.h>

namespace spindle::core {
namespace {

TEST(HybridClock, PassesWhatItHearsAndNeverGoesBack) {
  HybridClock clock;
  clock.observe(100);
  EXPECT_EQ(clock.tick(), 101);
  clock.observe(50);
  EXPECT_EQ(clock.tick(), 102);
  EXPECT_EQ(clock.read(), 102);
}

TEST(Ceiling, IsNotStoredByAClockThatKeepsTime) {
  EXPECT_FALSE(Ceiling::needed(1'000'001, 1'000'000, 0));
  EXPECT_FALSE(Ceiling::needed(Ceiling::start(1'000'000, 0), 1'000'000, 0));
}

TEST(Ceiling, RestartsTheClockAboveEveryTimeUsed) {
  Timestamp stored = 0;
  int writes = 0;
  for (Timestamp physical = 0; physical < 10'000'000; physical += 1000) {
    const Timestamp time = physical + 500'000;
    if (const auto ceiling = Ceiling::needed(time, physical, stored)) {
      stored = *ceiling;
      ++writes;
    }
    ASSERT_GE(Ceiling::start(physical, stored), time);
  }
  EXPECT_LE(writes, 10);
}

}  // namespace
}  // namespace spindle::core
