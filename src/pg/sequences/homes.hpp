// Giving sequences their homes.
//
// Every site has a copy of every sequence, but only the copy at its home counts: other sites ask the home for values,
// and their own copies are left exhausted. A sequence without a home, such as a temporary one, belongs to its site.
// ALTER SEQUENCE, TRUNCATE ... RESTART IDENTITY and DROP need no call here: it is enough that each site runs them.
//
// These functions run at the origin, as part of its transaction.
#pragma once

#include "pg/catalog/nodes.hpp"

namespace spindle::pg {

// For each new sequence that is not temporary, once every node has created it. Its home is this node, unless the
// same statement drew from another node's copy, as ADD COLUMN ... serial does where the table has rows: then it is
// that node. Throws if several copies were drawn from, so gather such a table's rows at one node first.
void register_sequence(Oid sequence);

// Makes this node the home of the sequences that a database had before it became scalable.
void adopt_sequences();

// Tells a joining node, which has the schema by now, where every sequence has its home.
void copy_sequence_homes(NodeId joining);

// A participant can draw only from sequences whose home it is. So a table rewrite that calls nextval at another
// node needs the home there first.
void move_sequence_home(Oid sequence, NodeId home);

// Moves every home from that node to one that stays.
void move_sequence_homes_off(NodeId leaving);

}  // namespace spindle::pg
