#pragma once

namespace spindle::pg {

// Comes after the planner, the commit protocol and COPY, whose hooks must see what these have done. Comes before
// schema changes, which must not: they send statements to other sites as the client wrote them.
void install_sequences();

void install_identity_planning();
void install_sequence_scans();

}  // namespace spindle::pg
