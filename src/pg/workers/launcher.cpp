#include "pg/workers/launcher.hpp"

#include <cstring>
#include <map>

#include "pg/base/handles.hpp"
#include "pg/workers/job.hpp"
#include "pg/workers/process.hpp"
#include "pg/workers/roster.hpp"

extern "C" {
#include "access/heapam.h"
#include "catalog/pg_database.h"
}

namespace spindle::pg {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr auto kRestartDelay = 500ms;
constexpr auto kLongestRest = 1min;

std::vector<Oid> connectable_databases() {
  std::vector<Oid> databases;
  in_transaction([&] {
    const OpenRelation catalog{DatabaseRelationId, AccessShareLock};
    TableScanDesc scan = call([&] { return table_beginscan_catalog(catalog.get(), 0, nullptr); });
    while (HeapTuple tuple = call([&] { return heap_getnext(scan, ForwardScanDirection); })) {
      auto* database = reinterpret_cast<Form_pg_database>(GETSTRUCT(tuple));
      if (database->datallowconn && !database_is_invalid_form(database)) databases.push_back(database->oid);
    }
    call([&] { table_endscan(scan); });
  });
  return databases;
}

// A process that the launcher starts. The postmaster sets the launcher's latch when it ends.
class Child {
 public:
  [[nodiscard]] bool running() const {
    pid_t pid = 0;
    return handle_ != nullptr && GetBackgroundWorkerPid(handle_.get(), &pid) != BGWH_STOPPED;
  }

  [[nodiscard]] bool tried_lately() const { return Clock::now() < tried_ + kRestartDelay; }

  bool start(BackgroundWorker process, Oid database) {
    process.bgw_main_arg = ObjectIdGetDatum(database);
    process.bgw_notify_pid = MyProcPid;
    tried_ = Clock::now();
    BackgroundWorkerHandle* handle = nullptr;
    const bool started = call([&] { return RegisterDynamicBackgroundWorker(&process, &handle); });
    handle_.reset(handle);
    if (!started && !refused_) {
      const Error refusal =
          Error{ERRCODE_CONFIGURATION_LIMIT_EXCEEDED, fmt::format("cannot start \"{}\"", process.bgw_name)}.hint(
              "Raise max_worker_processes.");
      call([&] { refusal.report(WARNING); });
    }
    refused_ = !started;
    return started;
  }

 private:
  std::unique_ptr<BackgroundWorkerHandle, void (*)(void*)> handle_{nullptr, pfree};
  Clock::time_point tried_;
  bool refused_ = false;
};

class Launcher {
 public:
  [[noreturn]] void serve() {
    for (;;) {
      const bool scouted = send_scout();
      const bool staffed = start_missing_workers();
      rest(scouted && staffed ? std::chrono::milliseconds{kLongestRest} : kRestartDelay);
    }
  }

 private:
  // Returns whether every database has had one.
  bool send_scout() {
    if (!unvisited_.empty() && !scout_.running() &&
        scout_.start(describe_process("scout", "spindle_scout_main"), unvisited_.back())) {
      unvisited_.pop_back();
    }
    return unvisited_.empty();
  }

  // Returns whether all were running.
  bool start_missing_workers() {
    const std::vector<Oid> enrolled = roster::databases();
    std::erase_if(workers_, [&](const auto& worker) {
      return std::ranges::count(enrolled, worker.first.first) == 0 && !worker.second.running();
    });
    bool complete = true;
    for (const Oid database : enrolled) {
      for (size_t job = 0; job < Job::all().size(); ++job) {
        Child& worker = workers_[{database, job}];
        if (worker.running() || roster::worker_at(database, job) != nullptr) continue;
        complete = false;
        if (!worker.tried_lately()) start_worker(worker, database, job);
      }
    }
    return complete;
  }

  static void start_worker(Child& worker, Oid database, size_t job) {
    if (std::ranges::count(connectable_databases(), database) == 0) {
      roster::strike(database);
      return;
    }
    BackgroundWorker process = describe_process(Job::all()[job]->name(), "spindle_worker_main");
    std::memcpy(process.bgw_extra, &job, sizeof job);
    worker.start(process, database);
  }

  std::vector<Oid> unvisited_ = connectable_databases();
  Child scout_;
  std::map<std::pair<Oid, size_t>, Child> workers_;
};

}  // namespace

void install_launcher() {
  BackgroundWorker launcher = describe_process("launcher", "spindle_launcher_main");
  launcher.bgw_restart_time = 1;
  call([&] { RegisterBackgroundWorker(&launcher); });
}

}  // namespace spindle::pg

SPINDLE_PROCESS_MAIN(spindle_launcher_main) {
  using namespace spindle::pg;
  begin_process(InvalidOid);
  roster::report_as_launcher();
  Launcher{}.serve();
}
