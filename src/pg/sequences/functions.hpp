// Sending calls of sequence functions to the sequence's home.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// Whether PostgreSQL's own functions will not do: the home is elsewhere, or was when this session last drew.
bool concerns_another_node(Oid sequence);

// An expression that gets an identity column's next value from the home.
Expr* identity_from_home(const NextValueExpr& identity);

}  // namespace spindle::pg
