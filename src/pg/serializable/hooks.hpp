#pragma once

namespace spindle::pg {

// After the commit protocol, whose callback must run later than ours.
void install_serializable();

}  // namespace spindle::pg
