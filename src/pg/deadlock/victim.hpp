// Makes a waiting process fail with 40P01.
//
// It is taken out of the lock's queue, just as by its own deadlock check, and so raises the error itself. Whatever
// handles a deadlock on one server handles this one, and unlike a signal it cannot hit a later statement.
#pragma once

#include "core/deadlock/wait_graph.hpp"

namespace spindle::pg {

struct Verdict {
  std::vector<core::Wait> waits;  // The victim's, at any sites.
  std::string detail;
  std::string hint;

  static auto fields(auto& self) { return std::tie(self.waits, self.detail, self.hint); }
};

// Ends those of the waits that are at this site and still go on. Returns whether there was one. Needs a transaction.
bool carry_out(const Verdict& verdict);

// The same for Survey::ask, with an encoded Verdict.
inline constexpr const char* kCarryOutSql = "SELECT sd.end_waits($1)";

void install_deadlock_details();

}  // namespace spindle::pg
