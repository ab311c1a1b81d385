#include "core/sequences/counter.hpp"

#include <gtest/gtest.h>
#include <rapidcheck.h>

namespace spindle::core {
namespace {

// The definition of a sequence, one value at a time.
std::optional<int64_t> plain_next(const Series& series, Position& position) {
  if (position.is_called) {
    const int64_t next = position.last_value + series.increment;
    const bool fits = series.minimum <= next && next <= series.maximum;
    if (!fits && !series.cycles) return std::nullopt;
    const int64_t wrapped = series.increment > 0 ? series.minimum : series.maximum;
    position.last_value = fits ? next : wrapped;
  }
  position.is_called = true;
  return position.last_value;
}

Series any_series(bool cycles) {
  const auto minimum = *rc::gen::inRange<int64_t>(-500, 500);
  return {.increment = *rc::gen::element<int64_t>(-7, -1, 1, 2, 300),
          .minimum = minimum,
          .maximum = minimum + *rc::gen::inRange<int64_t>(1, 2000),
          .cache = *rc::gen::element<int64_t>(1, 1, 3, 50),
          .cycles = cycles};
}

Position any_start(const Series& series) { return {*rc::gen::inRange(series.minimum, series.maximum + 1)}; }

int64_t any_wish() { return *rc::gen::element<int64_t>(1, 1, 1, 16, 200); }

TEST(Counter, GrantsTheValuesOfAPlainSequence) {
  EXPECT_TRUE(rc::check([] {
    const Series series = any_series(*rc::gen::arbitrary<bool>());
    Position position = any_start(series);
    Position plain = position;
    for (int request = 0; request < 30; ++request) {
      const auto grant = draw(series, position, any_wish(), false);
      if (!grant) {
        RC_ASSERT(!plain_next(series, plain).has_value());
        return;
      }
      RC_ASSERT(grant->count > 0);
      for (int64_t i = 0; i < grant->count; ++i) {
        RC_ASSERT(series.step(grant->first, i) == plain_next(series, plain).value());
      }
      position = grant->position;
    }
  }));
}

TEST(Counter, RepeatsNothingAfterCrashes) {
  EXPECT_TRUE(rc::check([] {
    const Series series = any_series(false);
    Position position = any_start(series);
    Position logged = position;
    std::set<int64_t> granted;
    while (const auto grant = draw(series, position, any_wish(), false)) {
      for (int64_t i = 0; i < grant->count; ++i) RC_ASSERT(granted.insert(series.step(grant->first, i)).second);
      logged = grant->to_log.value_or(logged);
      position = *rc::gen::element(true, false, false, false) ? logged : grant->position;
    }
  }));
}

TEST(Counter, LogsOnlyWhenTheLogFallsShortOrIsTooOld) {
  EXPECT_EQ(draw({}, {}, 1, false).value().to_log, (Position{33, 0, true}));
  EXPECT_EQ(draw({}, {32, 1, true}, 1, false).value().to_log, std::nullopt);
  EXPECT_EQ(draw({}, {32, 1, true}, 1, true).value().to_log, (Position{65, 0, true}));
}

TEST(Counter, SpansTheWholeRangeOfBigint) {
  const Series widest{.increment = INT64_MIN, .minimum = INT64_MIN, .cache = INT64_MAX};
  const Grant grant = draw(widest, {INT64_MAX}, 1, false).value();
  EXPECT_EQ(grant.count, 2);
  EXPECT_EQ(grant.position, (Position{-1, 0, true}));
  EXPECT_FALSE(draw(widest, grant.position, 1, false));
  EXPECT_EQ(draw({.minimum = INT64_MIN}, {INT64_MIN}, 64, false).value().count, 64);
}

TEST(Counter, LeavesHalfOfTheRestToOthers) { EXPECT_EQ(draw({.maximum = 101}, {}, 1000, false).value().count, 50); }

}  // namespace
}  // namespace spindle::core
