// Ends a transaction at every site that it has used, atomically.
//
// If one site wrote, it commits plainly. Otherwise the participants that wrote prepare; the origin's own commit,
// which holds a row in sd.decision, is the decision; and the participants commit before the client hears of it.
// All commit at the origin's timestamp, which is later than each one's prepare.
// Whatever a crash interrupts after a prepare is finished by the recovery job.
#pragma once

namespace spindle::pg {

void install_commit_protocol();

}  // namespace spindle::pg
