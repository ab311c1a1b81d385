// Deadlocks of a statement that waits for its locks in brief attempts, and gives up what it took after each.
//
// None of its waits grows old, so once they add up to deadlock_timeout each is looked into at once. If an attempt is
// part of a cycle, it is the one to fail. That ends the matter, unless the cycle runs through a lock that the
// transaction held before the statement: then the statement fails too.
#pragma once

#include "pg/base/error.hpp"

namespace spindle::pg {

// Lives as long as one attempt.
class LockAttempt {
 public:
  // `waited` runs from the start of the first attempt to the latest end of this one.
  explicit LockAttempt(std::chrono::steady_clock::duration waited);
  LockAttempt(const LockAttempt&) = delete;
  LockAttempt& operator=(const LockAttempt&) = delete;
  ~LockAttempt();

 private:
  bool was_retrying_;
};

// After an attempt that failed with 40P01 has been rolled back: whether a member of its cycle still waits for us.
bool outlasts_attempt(const Error& deadlock);

}  // namespace spindle::pg
