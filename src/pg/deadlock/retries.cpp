#include "pg/deadlock/retries.hpp"

#include <set>
#include <sstream>

#include "pg/deadlock/scene.hpp"
#include "pg/remote/origins.hpp"

namespace spindle::pg {
namespace {

// The detail is all that tells of a cycle that PostgreSQL found, at whatever site and in whatever language. Like
// ours, it names each waiting process by its pid.
std::set<std::string> numbers_in(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return c < '0' || c > '9'; }, ' ');
  std::istringstream words{text};
  std::set<std::string> numbers;
  for (std::string word; words >> word;) numbers.insert(word);
  return numbers;
}

}  // namespace

LockAttempt::LockAttempt(std::chrono::steady_clock::duration waited) : was_retrying_(is_retrying(*MyProc)) {
  set_retrying(was_retrying_ || waited >= std::chrono::milliseconds{DeadlockTimeout});
}

LockAttempt::~LockAttempt() { set_retrying(was_retrying_); }

bool outlasts_attempt(const Error& deadlock) {
  const std::set<std::string> members = numbers_in(deadlock.detail_text());
  const core::Origin self = origin_of(*MyProc, this_node());
  return std::ranges::any_of(Scene::now().waits(), [&](const core::Wait& wait) {
    return members.contains(std::to_string(wait.pid)) &&
           std::ranges::count(wait.blockers, self, &core::Blocker::transaction) > 0;
  });
}

}  // namespace spindle::pg
