#include "pg/workers/process.hpp"

#include "pg/base/error.hpp"

extern "C" {
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "storage/latch.h"
#include "tcop/tcopprot.h"
}

namespace spindle::pg {
namespace {

// Whatever the users' defaults are.
void use_own_settings() {
  for (const auto& [name, value] : {std::pair{"default_transaction_isolation", "read committed"},
                                    {"default_transaction_read_only", "off"},
                                    {"search_path", "pg_catalog, pg_temp"},
                                    {"sd.local_only", "off"}}) {
    SetConfigOption(name, value, PGC_SUSET, PGC_S_SESSION);
  }
}

}  // namespace

BackgroundWorker describe_process(const std::string& name, const char* main) {
  BackgroundWorker process{};
  process.bgw_flags = BGWORKER_SHMEM_ACCESS | BGWORKER_BACKEND_DATABASE_CONNECTION;
  process.bgw_start_time = BgWorkerStart_RecoveryFinished;
  process.bgw_restart_time = BGW_NEVER_RESTART;
  strlcpy(process.bgw_name, ("spindle " + name).c_str(), sizeof process.bgw_name);
  strlcpy(process.bgw_type, process.bgw_name, sizeof process.bgw_type);
  strlcpy(process.bgw_library_name, "spindle", sizeof process.bgw_library_name);
  strlcpy(process.bgw_function_name, main, sizeof process.bgw_function_name);
  return process;
}

void begin_process(Oid database) {
  call([database] {
    pqsignal(SIGHUP, SignalHandlerForConfigReload);
    pqsignal(SIGTERM, die);
    BackgroundWorkerUnblockSignals();
    BackgroundWorkerInitializeConnectionByOid(database, InvalidOid, 0);
    use_own_settings();
  });
}

void rest(std::chrono::milliseconds at_most) {
  call([at_most] {
    WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, at_most.count(), PG_WAIT_EXTENSION);
    ResetLatch(MyLatch);
    CHECK_FOR_INTERRUPTS();
    if (std::exchange(ConfigReloadPending, 0) != 0) ProcessConfigFile(PGC_SIGHUP);
  });
}

}  // namespace spindle::pg
