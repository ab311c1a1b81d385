#pragma once

#include <fmt/core.h>

#include <exception>
#include <functional>
#include <utility>
#include <vector>

namespace spindle::cli {

// Takes back a command's steps, last first, unless the command got as far as keep().
class Undo {
 public:
  Undo() = default;
  Undo(const Undo&) = delete;
  Undo& operator=(const Undo&) = delete;

  ~Undo() {
    for (; !steps_.empty(); steps_.pop_back()) {
      try {
        steps_.back()();
      } catch (const std::exception& error) {
        fmt::print(stderr, "spindle: while undoing: {}\n", error.what());
      }
    }
  }

  void add(std::function<void()> step) { steps_.push_back(std::move(step)); }
  void keep() { steps_.clear(); }

 private:
  std::vector<std::function<void()>> steps_;
};

}  // namespace spindle::cli
