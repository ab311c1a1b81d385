// The processes that the launcher starts in a database: a scout, and a worker for each job.
#include <cstring>

#include "pg/base/handles.hpp"
#include "pg/catalog/nodes.hpp"
#include "pg/workers/job.hpp"
#include "pg/workers/process.hpp"
#include "pg/workers/roster.hpp"

extern "C" {
#include "catalog/pg_database.h"
#include "pgstat.h"
}

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;
using std::chrono::milliseconds;

// Well within the five seconds for which DROP DATABASE waits.
constexpr milliseconds kLongestRest{1000};

// DROP DATABASE and its kin lock the database, then wait for its sessions to end. A worker that steps out is
// restarted, and waits for that lock like any new session.
bool database_is_wanted_alone() {
  LOCKTAG tag;
  SET_LOCKTAG_OBJECT(tag, InvalidOid, DatabaseRelationId, MyDatabaseId, 0);
  return call([&] { return LockAcquire(&tag, RowExclusiveLock, false, true); }) == LOCKACQUIRE_NOT_AVAIL;
}

bool should_stay() {
  bool stay = false;
  in_transaction([&] {
    if (database_is_wanted_alone()) return;
    if (!is_scalable_database()) roster::lock_enrolment(ExclusiveLock);
    stay = is_scalable_database();
    if (!stay) roster::strike(MyDatabaseId);
  });
  return stay;
}

class Worker {
 public:
  explicit Worker(size_t position) : position_(position), job_(*Job::all().at(position)) {}

  void serve() {
    while (roster::worker_at(MyDatabaseId, position_) == MyLatch && should_stay()) {
      if (roster::take_wake(position_) || Clock::now() >= due_) {
        run_job();
        due_ = Clock::now() + job_.period();
      } else {
        rest(std::clamp(std::chrono::ceil<milliseconds>(due_ - Clock::now()), milliseconds{0}, kLongestRest));
      }
    }
  }

 private:
  void run_job() {
    const Scoped in{CurrentMemoryContext, memory_.get()};
    try {
      job_.run();
      last_failure_.clear();
    } catch (...) {
      const Error error = Error::current().context(fmt::format("background job \"{}\"", job_.name()));
      call([] { AbortOutOfAnyTransaction(); });
      // A node that stays down would otherwise fill the log.
      if (std::exchange(last_failure_, error.what()) != error.what()) call([&] { error.report(WARNING); });
    }
    call([&] {
      pgstat_report_stat(false);
      MemoryContextReset(memory_.get());
    });
  }

  size_t position_;
  const Job& job_;
  OwnedContext memory_;
  Clock::time_point due_;
  std::string last_failure_;
};

}  // namespace
}  // namespace spindle::pg

SPINDLE_PROCESS_MAIN(spindle_scout_main) {
  using namespace spindle::pg;
  begin_process(DatumGetObjectId(argument));
  in_transaction([] {
    if (is_scalable_database()) roster::enrol();
  });
}

SPINDLE_PROCESS_MAIN(spindle_worker_main) {
  using namespace spindle::pg;
  size_t position = 0;
  std::memcpy(&position, MyBgworkerEntry->bgw_extra, sizeof position);
  begin_process(DatumGetObjectId(argument));
  if (roster::take_post(position)) Worker{position}.serve();
}
