#include "scheduler.hpp"

namespace spindle::core::simulation {

bool Scheduler::step() {
  if (events_.empty()) return false;
  const auto next = events_.extract(events_.begin());
  now_ = next.key();
  next.mapped()();
  return true;
}

void Scheduler::spawn(NodeId node, Task task) {
  wake(++spawned_, task.handle_, 0);
  processes_.emplace(spawned_, Process{node, std::move(task)});
}

void Scheduler::kill_processes_at(NodeId node) {
  std::erase_if(processes_, [node](const auto& entry) { return entry.second.node == node; });
}

Scheduler::Sleep Scheduler::poll(Timestamp deadline) {
  if (now_ > deadline) throw Failure{};
  return sleep(between(100, 900));
}

void Scheduler::wake(uint64_t process, std::coroutine_handle<> sleeper, Timestamp delay) {
  after(delay, [this, process, sleeper] {
    const auto found = processes_.find(process);
    if (found == processes_.end()) return;
    current_ = process;
    sleeper.resume();
    if (found->second.task.handle_.done()) processes_.extract(found).mapped().task.await_resume();
  });
}

}  // namespace spindle::core::simulation
