// How much of its statement and transaction a call of a routine is.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// For each CALL statement, as it starts.
void note_call_statement(bool from_client);

// Whether the statement does nothing but make this call and return the result: CALL p(1), SELECT f(1) or
// SELECT * FROM f(1).
bool is_whole_statement(FunctionCallInfo fcinfo);

// Whether, besides, the transaction has done nothing so far, and is sure to commit right after the statement.
bool is_whole_transaction(FunctionCallInfo fcinfo);

}  // namespace spindle::pg
