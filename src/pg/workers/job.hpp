// Background work. A job runs in a worker process of its own in every scalable database, as a superuser:
//
//   const Job kGrowth{"growth", 1s, [] { in_transaction([] { ... }); }};
//
// It is called outside a transaction: when its worker starts, `period` after it last returned, and when woken.
// What it throws is logged, its transaction is aborted, and it is called again as usual.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

class Job {
 public:
  // Declared at namespace scope.
  Job(const char* name, std::chrono::milliseconds period, void (*run)()) noexcept;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Has the job called soon in this database at this site; once more if it is running now. Never raises, so a
  // commit callback may call it. It does not wait for the caller's transaction to commit.
  void wake() const;

  [[nodiscard]] const char* name() const { return name_; }
  [[nodiscard]] std::chrono::milliseconds period() const { return period_; }
  void run() const { run_(); }

  // A job's position here identifies it in every process.
  static const std::vector<const Job*>& all();

 private:
  const char* name_;
  std::chrono::milliseconds period_;
  void (*run_)();
  size_t position_;
};

// Wakes every job of this database at this site.
void wake_jobs();

// Starts this database's workers, if this transaction leaves it scalable.
void start_workers();

// For a job: runs `body` in a new READ COMMITTED transaction, with an active snapshot, and commits.
// If either throws, aborts the transaction and throws the same, so the job may catch it and go on.
void in_transaction(const std::function<void()>& body);

}  // namespace spindle::pg
