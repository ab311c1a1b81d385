// A schema change may call users' functions, as in validating CHECK (is_known(code)). Where the statement is only
// repeated, a query in such a function would see that node's part of a table, so it is refused there.
#pragma once

#include "pg/base/error.hpp"

namespace spindle::pg {

bool is_partial_read(const Error& error);

void install_partial_reads();

}  // namespace spindle::pg
