// Keeps the row versions that a snapshot from another site may still come for.
//
// A statement pins its time at its origin. After commits, a site asks every node for its oldest pin, and until then
// a process of its own holds vacuum back. A node that does not answer is left out, so a dead one holds nothing.
#pragma once

#include <set>

#include "pg/base/postgres.hpp"
#include "pg/history/clock.hpp"

namespace spindle::pg {

// Keeps what a time and all later ones can see, at every site. Only another pin can have kept a time that has passed.
class Pin {
 public:
  explicit Pin(Timestamp time = read_clock());
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin();

 private:
  std::multiset<Timestamp>::iterator place_;
};

// Keeps what `xmin` can see for as long as this backend has a snapshot. Returns false if some of it may be gone.
[[nodiscard]] bool hold_rows_from(TransactionId xmin);

// A site that has just started cannot rewind yet. Waits a moment for that to pass.
void await_horizon_holder();

// So that VACUUM finds free what was deleted just before it. Waits a moment at most.
void await_horizon(TransactionId xmin);

void install_horizon();

}  // namespace spindle::pg
