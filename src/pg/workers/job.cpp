#include "pg/workers/job.hpp"

#include "pg/base/handles.hpp"
#include "pg/workers/roster.hpp"

namespace spindle::pg {
namespace {

std::vector<const Job*>& declared_jobs() {
  static std::vector<const Job*> jobs;
  return jobs;
}

}  // namespace

Job::Job(const char* name, std::chrono::milliseconds period, void (*run)()) noexcept
    : name_(name), period_(period), run_(run), position_(declared_jobs().size()) {
  declared_jobs().push_back(this);
}

void Job::wake() const { roster::wake(position_); }

const std::vector<const Job*>& Job::all() { return declared_jobs(); }

void wake_jobs() {
  for (const Job* job : Job::all()) job->wake();
}

void start_workers() {
  roster::lock_enrolment(ShareLock);
  roster::enrol();
}

void in_transaction(const std::function<void()>& body) {
  const Scoped restore{CurrentMemoryContext, CurrentMemoryContext};
  try {
    call([] {
      SetCurrentStatementStartTimestamp();
      StartTransactionCommand();
      PushActiveSnapshot(GetTransactionSnapshot());
    });
    body();
    call([] {
      PopActiveSnapshot();
      CommitTransactionCommand();
    });
  } catch (...) {
    call([] { AbortOutOfAnyTransaction(); });
    throw;
  }
}

}  // namespace spindle::pg
