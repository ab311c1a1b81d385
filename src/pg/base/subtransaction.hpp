// Work whose failure can be recovered from.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// If `body` throws, what it did is rolled back first. It allocates in the caller's memory context.
void in_subtransaction(const std::function<void()>& body);

}  // namespace spindle::pg
