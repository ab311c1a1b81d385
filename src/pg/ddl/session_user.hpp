#pragma once

#include <string>

namespace spindle::pg {

// Puts the role's name wherever SESSION_USER names a role, as in OWNER TO, since a participant's session belongs to
// its site. Where it is an expression, as in a default or a view, it stays. `sql` must parse.
std::string spell_out_session_user(std::string sql);

}  // namespace spindle::pg
