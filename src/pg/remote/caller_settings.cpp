#include "pg/remote/caller_settings.hpp"

extern "C" {
#include "pgtime.h"
#include "storage/proc.h"
}

namespace spindle::pg {
namespace {

void change(const char* name, std::string_view from, std::string_view to) {
  if (from != to) call([=] { SetConfigOption(name, pnstrdup(to.data(), to.size()), PGC_USERSET, PGC_S_SESSION); });
}

}  // namespace

CallerSettings CallerSettings::current() {
  return {namespace_search_path,
          pg_get_timezone_name(session_timezone),
          GetConfigOption("datestyle", false, false),
          IntervalStyle,
          LockTimeout,
          work_mem};
}

WithCallerSettings::WithCallerSettings(const CallerSettings& caller)
    : interval_style_(IntervalStyle, caller.interval_style),
      lock_timeout_(LockTimeout, caller.lock_timeout_ms),
      work_mem_(work_mem, caller.work_mem_kb) {
  const CallerSettings own = CallerSettings::current();
  change("search_path", own.search_path, caller.search_path);
  change("timezone", own.time_zone, caller.time_zone);
  change("datestyle", own.date_style, caller.date_style);
}

}  // namespace spindle::pg
