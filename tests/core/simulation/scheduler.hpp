// Simulated time, chance and processes. A process is a coroutine, and a step runs one until it next sleeps.
//
// GCC 12 destroys some temporaries of a co_await expression twice, so name any argument that has a destructor.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <map>
#include <random>
#include <utility>

#include "core/base/ids.hpp"
#include "core/snapshot/clock.hpp"

namespace spindle::core::simulation {

inline constexpr Timestamp kMillisecond = 1000;

// Starts when it is awaited or spawned, and passes its exception on.
class [[nodiscard]] Task {
 public:
  struct promise_type {
    struct Return : std::suspend_always {
      static std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().caller;
      }
    };
    Task get_return_object() { return Task{std::coroutine_handle<promise_type>::from_promise(*this)}; }
    static std::suspend_always initial_suspend() { return {}; }
    static Return final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { error = std::current_exception(); }

    std::coroutine_handle<> caller = std::noop_coroutine();
    std::exception_ptr error;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  ~Task() {
    if (handle_) handle_.destroy();
  }

  static bool await_ready() { return false; }
  [[nodiscard]] std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) const {
    handle_.promise().caller = caller;
    return handle_;
  }
  void await_resume() const {
    if (handle_.promise().error) std::rethrow_exception(handle_.promise().error);
  }

 private:
  friend class Scheduler;
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

// An error that the real system would raise too: the transaction ends, and nothing is wrong.
struct Failure {};

class Scheduler {
 public:
  struct Sleep : std::suspend_always {
    void await_suspend(std::coroutine_handle<> sleeper) const { scheduler->wake(scheduler->current_, sleeper, delay); }

    Scheduler* scheduler;
    Timestamp delay;
  };

  explicit Scheduler(uint64_t seed) : random_(seed) {}

  // Both ends are included. The standard's distributions differ by library.
  int64_t between(int64_t low, int64_t high) { return low + static_cast<int64_t>(random_() % (high - low + 1)); }
  bool chance(int64_t percent) { return between(0, 99) < percent; }

  [[nodiscard]] Timestamp now() const { return now_; }
  void after(Timestamp delay, std::function<void()> event) { events_.emplace(now_ + delay, std::move(event)); }
  // Returns false if nothing is left to happen.
  bool step();

  void spawn(NodeId node, Task task);
  void kill_processes_at(NodeId node);
  Sleep sleep(Timestamp delay) { return {{}, this, delay}; }
  // Lets others run, now and then for long.
  Sleep pause() { return sleep(between(1, chance(3) ? 5 * kMillisecond : 200)); }
  // One round of waiting for a condition. Throws Failure once the deadline has passed.
  Sleep poll(Timestamp deadline);

 private:
  struct Process {
    NodeId node;
    Task task;
  };

  void wake(uint64_t process, std::coroutine_handle<> sleeper, Timestamp delay);

  std::mt19937_64 random_;
  Timestamp now_ = 0;
  std::multimap<Timestamp, std::function<void()>> events_;
  std::map<uint64_t, Process> processes_;
  uint64_t spawned_ = 0;
  uint64_t current_ = 0;
};

}  // namespace spindle::core::simulation
