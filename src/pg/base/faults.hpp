// Named places at which a test can stop a client's backend or a participant, to see what a failure there leaves.
#pragma once

#include <string_view>

namespace spindle::pg {

// Throws if sd.fail_at has this name. Logs and waits for as long as sd.pause_at has it.
void fault_point(std::string_view name);

}  // namespace spindle::pg
