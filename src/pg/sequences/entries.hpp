// This site's record of where each sequence has its home, in sd.sequence_entry.
#pragma once

#include <map>

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// Nothing for a sequence that belongs to this site alone, and for anything that is not a sequence.
std::optional<NodeId> home_of(Oid sequence);
bool has_home_elsewhere(Oid sequence);

std::map<Oid, NodeId> sequence_homes();

// The sequences whose home this session has found to be here. It has drawn from no others that are shared.
std::vector<Oid> sequences_found_at_home();

void record_home(Oid sequence, NodeId home);
void forget_home(Oid sequence);

void install_sequence_entries();

}  // namespace spindle::pg
