// Watches a visiting routine for what must be done in its caller's own session.
#pragma once

namespace spindle::pg {

// In a participant, around each visit.
void begin_oversight();
// Returns whether the routine may have left triggers to fire at commit.
bool end_oversight();

// After all other hooks.
void install_oversight();

}  // namespace spindle::pg
