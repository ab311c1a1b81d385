#pragma once

#include "pg/base/handles.hpp"

namespace spindle::pg {

// Reading keys and storing rows can run users' code: index expressions, and the checks of domains inside arrays.
// In this scope it has the privileges of the table's owner, and cannot leave anything behind in the session.
class AsOwner {
 public:
  explicit AsOwner(Relation table);

 private:
  ActingAs owner_;
  SettingScope settings_;
};

}  // namespace spindle::pg
