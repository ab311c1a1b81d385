// The caller's settings, at its participants: those that its session has changed, its session user, and a few that
// would otherwise follow each site's own defaults. Users' functions may depend on any, even if declared immutable.
//
// PostgreSQL announces no change of a setting. So the origin watches each setting that its session has ever named,
// and compares their values at each call. They travel only when one differs from what the link last sent.
#pragma once

#include <map>

#include "pg/base/handles.hpp"

namespace spindle::pg {

// Encoded. It is the same object for as long as nothing changes.
using CallerSettings = std::shared_ptr<const std::string>;

// Needs a transaction.
CallerSettings caller_settings();

// In a participant. The values outlast its transactions and their rollbacks.
class AdoptedSettings {
 public:
  void receive(std::string_view encoded) { due_ = encoded; }
  // Puts what was received into effect. Needs a transaction.
  void apply();

 private:
  std::string due_;
  std::map<std::string, std::string> values_;
};

// Undoes what code within the scope sets, however it sets it. Otherwise that would hide the caller's later values.
class PassingSettings {
 public:
  PassingSettings() = default;
  PassingSettings(const PassingSettings&) = delete;
  PassingSettings& operator=(const PassingSettings&) = delete;
  ~PassingSettings() { AtEOXact_GUC(false, level_); }

 private:
  int level_ = NewGUCNestLevel();
};

// For a setting that the session may just have changed.
void watch_setting(const char* name);

}  // namespace spindle::pg
