#include "simulation.hpp"

#include <fmt/format.h>

#include "processes.hpp"

namespace spindle::core::simulation {
namespace {

void crash_for_a_while(World& world, Site& site) {
  if (!site.up) return;
  ++world.tally.crashes;
  site.crash();
  world.scheduler.after(world.scheduler.between(1, 15 * kMillisecond), [&] {
    site.start();
    start_processes(world, site);
  });
}

// Each seed has its own mix, since one kind of fault in plenty can hide what another would show.
void plan_faults(World& world) {
  Scheduler& scheduler = world.scheduler;
  const auto some = [&](int64_t most) { return scheduler.chance(60) ? scheduler.between(1, most) : 0; };
  world.weather = {some(3), some(5), some(20)};
  scheduler.after(kCalm, [&world] { world.weather = {}; });
  for (auto crashes = some(6); crashes > 0; --crashes) {
    scheduler.after(scheduler.between(0, kCalm), [&world] { crash_for_a_while(world, world.site(world.any_node())); });
  }
  for (auto jumps = some(6); jumps > 0; --jumps) {
    const Timestamp skew = scheduler.between(-500 * kMillisecond, 500 * kMillisecond);
    scheduler.after(scheduler.between(0, kCalm), [&world, skew] { world.site(world.any_node()).skew = skew; });
  }
}

uint64_t with_step(uint64_t fingerprint, const World& world) {
  const auto add = [&](uint64_t value) { fingerprint = (fingerprint ^ value) * 0x100000001b3; };
  add(world.scheduler.now());
  for (const Site& site : world.sites) add(site.up ? site.read_clock() + site.state_changes : 0);
  return fingerprint;
}

}  // namespace

Report simulate(uint64_t seed, Options options) {
  World world{seed, options};
  plan_faults(world);
  for (Site& site : world.sites) start_processes(world, site);
  Report report;
  try {
    while (world.scheduler.step()) {
      world.check_durable_state();
      report.fingerprint = with_step(report.fingerprint, world);
      if (world.scheduler.now() > 2 * kEnd) throw Violation{"progress: the run does not end"};
    }
    world.check_nothing_is_left();
  } catch (const Violation& violation) {
    report.violation = fmt::format("{}, at {} us", violation.what(), world.scheduler.now());
  }
  report.tally = world.tally;
  return report;
}

}  // namespace spindle::core::simulation
