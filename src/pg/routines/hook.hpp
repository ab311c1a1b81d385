// Routines that say where they run.
//
//   CREATE PROCEDURE deposit(who int, amount int) SET sd.key = 'account(who)' ...   -- At the node that has the key.
//   CREATE PROCEDURE reserve(item int) SET sd.node = 'site2' ...                    -- At that node, and only there.
//
// A SET clause reaches every site, survives pg_dump and means nothing to a plain server. It also makes PostgreSQL
// announce each call, however it is made, with the arguments computed and the privilege checked.
#pragma once

namespace spindle::pg {

void install_routines();

}  // namespace spindle::pg
