#include "pg/base/faults.hpp"

#include "pg/base/error.hpp"
#include "pg/base/settings.hpp"

extern "C" {
#include "postmaster/interrupt.h"
}

namespace spindle::pg {

void fault_point(std::string_view name) {
  constexpr long kNapUs = 10'000;
  if (MyBackendType != B_BACKEND) return;
  if (name == settings.fail_at) throw Error{ERRCODE_SYSTEM_ERROR, fmt::format("failed at fault point \"{}\"", name)};
  if (name != settings.pause_at) return;
  call([name] {
    elog(LOG, "paused at fault point \"%s\"", settings.pause_at);
    while (name == settings.pause_at) {
      pg_usleep(kNapUs);
      CHECK_FOR_INTERRUPTS();
      if (std::exchange(ConfigReloadPending, 0) != 0) ProcessConfigFile(PGC_SIGHUP);
    }
  });
}

}  // namespace spindle::pg
