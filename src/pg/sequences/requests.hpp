// What a site asks of a sequence's home. The caller has checked the role's privileges.
#pragma once

#include "pg/sequences/page.hpp"

namespace spindle::pg {

ValueBlock take_block_at_home(Oid sequence, int64_t wanted);
void put_back_at_home(Oid sequence, const ValueBlock& unused);
core::Position position_at_home(Oid sequence);
void setval_at_home(Oid sequence, int64_t value, bool is_called);

}  // namespace spindle::pg
