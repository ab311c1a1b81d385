// How a READ COMMITTED writer catches up with a row that a concurrent update took to another node.
#pragma once

#include "pg/exec/dispatch.hpp"

namespace spindle::pg {

struct Followed {
  TM_Result result = TM_Ok;
  RowPlace place;                        // With TM_Ok.
  CommandId command = InvalidCommandId;  // With TM_SelfModified.

  static auto fields(auto& self) { return std::tie(self.result, self.place, self.command); }
};

// Locks the row's latest version, through as many nodes as it has gone.
Followed follow(Oid relid, const Stray& stray);

// Follows a row that a step has lost, and runs the step on that row alone, which rechecks its conditions.
// Only once the step's other streams have ended: it renews their snapshot.
Streams catch_up(const StepCall& call, const Stray& stray);

}  // namespace spindle::pg
