#include "pg/history/clock.hpp"

#include <fstream>

#include "pg/base/error.hpp"
#include "pg/base/settings.hpp"
#include "pg/base/shared_memory.hpp"

extern "C" {
#include "storage/fd.h"
#include "utils/timestamp.h"
}

namespace spindle::pg {
namespace {

// In the data directory.
constexpr const char* kCeilingFile = "spindle_clock";
constexpr const char* kNextCeilingFile = "spindle_clock.new";

Timestamp stored_ceiling() {
  Timestamp ceiling = 0;
  std::ifstream{kCeilingFile} >> ceiling;
  return ceiling;
}

void store_ceiling(Timestamp ceiling) {
  if (!(std::ofstream{kNextCeilingFile} << ceiling << std::flush)) {
    throw Error{ERRCODE_IO_ERROR, fmt::format("could not write file \"{}\"", kNextCeilingFile)};
  }
  call([] { durable_rename(kNextCeilingFile, kCeilingFile, ERROR); });
}

struct SiteClock {
  SiteClock() { clock.observe(start); }

  std::atomic<Timestamp> ceiling{stored_ceiling()};
  Timestamp start = core::Ceiling::start(GetCurrentTimestamp(), ceiling);
  core::HybridClock clock;
};
Shared<SiteClock> site{"spindle clock"};

}  // namespace

Timestamp physical_time() { return GetCurrentTimestamp() + Timestamp{settings.clock_skew_ms} * 1000; }

Timestamp read_clock() { return site->clock.read(); }

void observe_time(Timestamp time) {
  if (time <= read_clock()) return;
  keep_clock_above(time);
  site->clock.observe(time);
}

Timestamp new_timestamp() {
  const Timestamp time = tick_clock();
  keep_clock_above(time);
  return time;
}

Timestamp tick_clock() {
  site->clock.observe(physical_time());
  return site->clock.tick();
}

void keep_clock_above(Timestamp time) {
  const auto needed = [time] { return core::Ceiling::needed(time, GetCurrentTimestamp(), site->ceiling); };
  if (!needed()) return;
  const LockHeld held{site.lock(), LW_EXCLUSIVE};
  if (const auto ceiling = needed()) {
    store_ceiling(*ceiling);
    site->ceiling = *ceiling;
  }
}

Timestamp clock_start() { return site->start; }

}  // namespace spindle::pg
