// When a table's keeper has its value filters renewed. They only save messages, so a failure is no trouble.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

class FilterUpkeep {
 public:
  explicit FilterUpkeep(Oid relid) : relid_(relid) {}

  // The table's placement or indexes may have changed.
  void note_change() { needed_ = true; }
  [[nodiscard]] bool is_due() const { return needed_ && std::chrono::steady_clock::now() >= next_; }
  // Outside a transaction.
  void renew();

 private:
  Oid relid_;
  bool needed_ = false;
  std::chrono::steady_clock::time_point next_;
};

}  // namespace spindle::pg
