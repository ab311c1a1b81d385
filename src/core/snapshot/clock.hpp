// A hybrid logical clock: it follows physical time, never goes back, and passes every timestamp that it hears of.
// So if one event can have caused another, at any site, it has the lower timestamp, however wrong physical time is.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <optional>

namespace spindle::core {

// Microseconds. Zero is before everything.
using Timestamp = int64_t;

// Shared by a site's processes without a lock.
class HybridClock {
 public:
  [[nodiscard]] Timestamp read() const { return value_; }

  void observe(Timestamp time) {
    for (Timestamp seen = value_; seen < time && !value_.compare_exchange_weak(seen, time);) {
    }
  }

  // Later than everything read, observed or returned before.
  Timestamp tick() { return ++value_; }

 private:
  std::atomic<Timestamp> value_{0};
};

// A clock must not go back in a restart either. One that keeps near physical time is safe by starting a little ahead
// of it. Only one that runs further ahead has to store a ceiling first.
struct Ceiling {
  static constexpr Timestamp kFreeLead = 50'000;
  static constexpr Timestamp kStep = 1'000'000;

  static constexpr Timestamp start(Timestamp physical, Timestamp stored) {
    return std::max(physical + kFreeLead, stored);
  }

  // What to store before `time` is used.
  static constexpr std::optional<Timestamp> needed(Timestamp time, Timestamp physical, Timestamp stored) {
    if (time <= start(physical, stored)) return std::nullopt;
    return time + kStep;
  }
};

}  // namespace spindle::core
