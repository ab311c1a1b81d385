// The job that breaks deadlocks across sites. Every site runs it, and acts on the cycles that a wait of its own closed.
#include "core/base/wire.hpp"
#include "pg/deadlock/locks.hpp"
#include "pg/deadlock/scene.hpp"
#include "pg/deadlock/victim.hpp"
#include "pg/workers/job.hpp"
#include "pg/workers/process.hpp"

extern "C" {
#include "utils/timestamp.h"
}

namespace spindle::pg {
namespace {

using namespace std::chrono_literals;
using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr milliseconds kPeriod = 200ms;
// The first look may meet a frozen node. What follows involves only nodes that have just answered.
milliseconds first_patience() { return std::clamp(milliseconds{DeadlockTimeout / 4}, 50ms, 1000ms); }
constexpr milliseconds kLaterPatience = 2s;
// For this long after a look, connections are kept for the next.
constexpr microseconds kLinger = 1s;

std::string describe_waits(const core::Cycle& cycle, const Scene& scene) {
  std::vector<std::string> lines;
  for (size_t i = 0; i < cycle.size(); ++i) {
    lines.push_back(fmt::format("Transaction {} waits in process {} at node \"{}\" for {}; blocked by transaction {}.",
                                scene.name_of(cycle[i].transaction), cycle[i].pid, scene.name_of(cycle[i].site),
                                cycle[i].lock, scene.name_of(cycle[(i + 1) % cycle.size()].transaction)));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

// With the statements, which the victim's role may have no right to see.
void log_deadlock(const core::Cycle& cycle, const Scene& scene) {
  std::string detail = describe_waits(cycle, scene);
  for (const core::Wait& wait : cycle) {
    const Process* origin = scene.origin_process(wait.transaction);
    if (origin == nullptr || origin->query.value_or("").empty()) continue;
    detail += fmt::format("\nTransaction {}: {}", scene.name_of(wait.transaction), *origin->query);
  }
  const std::string victim = scene.name_of(cycle.front().transaction);
  const Error entry = Error{ERRCODE_SUCCESSFUL_COMPLETION,
                            fmt::format("transaction {} is the victim of a deadlock across nodes", victim)}
                          .detail(detail);
  call([&] { entry.report(LOG); });
}

class Detector {
 public:
  void run() {
    const auto due = next_look();
    if (!due && GetCurrentTimestamp() - last_look_ > kLinger.count()) survey_.hang_up();
    if (!due) return;
    const auto delay = std::chrono::ceil<milliseconds>(microseconds{*due - GetCurrentTimestamp()});
    if (delay > kPeriod) return;
    if (delay > 0ms) rest(delay);
    if (const auto still_due = next_look(); still_due && *still_due <= GetCurrentTimestamp()) detect();
  }

 private:
  // As soon as a wait is overdue, and then again and again: a cycle can also close where no wait is new.
  [[nodiscard]] std::optional<TimestampTz> next_look() const {
    std::optional<TimestampTz> next;
    const TimestampTz again = TimestampTzPlusMilliseconds(last_look_, int64_t{DeadlockTimeout} / 2);
    for (const TimestampTz overdue : overdue_times()) {
      next = std::min(next.value_or(DT_NOEND), overdue > last_look_ ? overdue : again);
    }
    return next;
  }

  Scene look(const Addresses& nodes, milliseconds patience) {
    auto reports = Scene::ask(survey_, nodes, patience);
    std::optional<Scene> scene;
    in_transaction([&] { scene.emplace(std::move(reports)); });
    return std::move(*scene);
  }

  [[nodiscard]] std::vector<core::Cycle> ours_to_break(const std::vector<core::Wait>& waits) const {
    auto cycles = core::find_deadlocks(waits);
    std::erase_if(cycles, [this](const core::Cycle& cycle) {
      const core::Wait& closing = cycle.front();
      return closing.site != site_ || overdue_at(closing.since_us, closing.retrying) > last_look_;
    });
    return cycles;
  }

  void detect() {
    last_look_ = GetCurrentTimestamp();
    Addresses nodes;
    in_transaction([&] {
      site_ = this_node();
      nodes = other_nodes();
    });
    if (nodes.empty()) return;
    const Scene first = look(nodes, first_patience());
    if (ours_to_break(first.waits()).empty()) return;
    std::erase_if(nodes, [&](const auto& node) { return !first.heard_from(node.first); });
    const Scene second = look(nodes, kLaterPatience);
    for (const core::Cycle& cycle : ours_to_break(core::lasting_waits(first.waits(), second.waits()))) {
      break_cycle(cycle, second, nodes);
    }
  }

  // Ends the victim's other waits too: its origin hears its participants one by one, and might not get to this one.
  void break_cycle(const core::Cycle& cycle, const Scene& scene, Addresses nodes) {
    Verdict verdict{scene.waits(), describe_waits(cycle, scene),
                    fmt::format("The server log of node \"{}\" has the statements.", scene.name_of(site_))};
    std::erase_if(verdict.waits, [&](const core::Wait& wait) { return wait.transaction != cycle.front().transaction; });
    bool ended = false;
    in_transaction([&] { ended = carry_out(verdict); });
    if (!ended) return;
    log_deadlock(cycle, scene);
    std::erase_if(
        nodes, [&](const auto& node) { return std::ranges::count(verdict.waits, node.first, &core::Wait::site) == 0; });
    survey_.ask(nodes, kLaterPatience, kCarryOutSql, core::encode(verdict));
  }

  Survey survey_;
  NodeId site_{};
  TimestampTz last_look_ = 0;
};

const Job kDeadlocks{"deadlocks", kPeriod, [] {
                       static auto* const detector = new Detector;  // Leaked: static destructors run too late.
                       detector->run();
                     }};

}  // namespace
}  // namespace spindle::pg
