// A client's own two-phase commit, as XA drivers use it.
//
// At PREPARE TRANSACTION the participants that wrote prepare as always, and the origin prepares its decision row with
// the rest of its part. They may stay so for long, so the parts are parked: readers do not wait for them. COMMIT
// PREPARED first puts each in flight again, then takes the timestamp, and so commits like any other transaction.
#pragma once

namespace spindle::pg {

void install_prepared_transactions();

}  // namespace spindle::pg
