// Schema changes at every site.
//
// Every site has the whole schema, so a statement that changes it runs at all nodes, clients too, within the user's
// transaction. `CREATE TABLE orders (...)` at site2 runs there first, then as the same text and role at the other
// sites, and then the table is recorded everywhere as scalable, with its one segment at site2.
//
//   reach          whether a statement concerns other sites    replay      repeating it there
//   schema_change  the usual course of one that does           locking     doing so without deadlock
//
// Not guaranteed: the sites commit a moment apart, so a change may show at one before it shows at another.
#pragma once

namespace spindle::pg {

void install_ddl();

}  // namespace spindle::pg
