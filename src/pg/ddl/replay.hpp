// Repeating at the other sites a statement that has just succeeded at this one.
//
// They get its text, since OIDs differ, and adapt the parsed tree where the text alone would mean something else.
#pragma once

#include "core/base/ids.hpp"
#include "pg/ddl/column_values.hpp"
#include "pg/ddl/effects.hpp"
#include "pg/ddl/statement.hpp"

namespace spindle::pg {

struct Setting {
  std::string name;
  std::string value;
  static auto fields(auto& self) { return std::tie(self.name, self.value); }
};

struct Replay {
  std::string sql;
  std::vector<Setting> settings;
  std::vector<int> omitted_objects;
  std::vector<FixedDefault> fixed_defaults;

  // The statement under this session's settings.
  static Replay of(const Statement& statement, const Reach& reach);

  // Runs it at every other node in this transaction. Throws unless it has the effects there that it had here.
  void run_elsewhere(const Effects& effects_here) const;

  static auto fields(auto& self) {
    return std::tie(self.sql, self.settings, self.omitted_objects, self.fixed_defaults);
  }
};

// This session's values of the settings that decide what a statement means and how it may spend resources.
std::vector<Setting> settings_for(Node* tree);

// Whether this backend is repeating another site's statement.
bool is_replaying();

}  // namespace spindle::pg
