// The settings that go with every call. A step does not depend on them, but a user's function in an index, a generated
// column or a constraint may, though it is declared immutable.
#pragma once

#include <tuple>

#include "pg/base/handles.hpp"

namespace spindle::pg {

struct CallerSettings {
  std::string_view search_path;
  std::string_view time_zone;
  std::string_view date_style;
  int32_t interval_style = 0;
  int32_t lock_timeout_ms = 0;
  int32_t work_mem_kb = 0;

  // Valid until a setting changes.
  static CallerSettings current();

  static auto fields(auto& self) {
    return std::tie(self.search_path, self.time_zone, self.date_style, self.interval_style, self.lock_timeout_ms,
                    self.work_mem_kb);
  }
};

// In a participant, for one request. Those that cost more to set are left for the next, which seldom differs.
class WithCallerSettings {
 public:
  explicit WithCallerSettings(const CallerSettings& caller);

 private:
  Scoped<int> interval_style_, lock_timeout_, work_mem_;
};

}  // namespace spindle::pg
