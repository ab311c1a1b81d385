// The errors that one server gives for two rows that conflict. They show values only to a role that may read them.
#pragma once

#include "pg/constraints/constraint_index.hpp"

namespace spindle::pg {

Error violation(const ConstraintIndex& index, std::string_view new_entry, std::string_view existing_entry);
Error build_failure(const ConstraintIndex& index, std::string_view entry, std::string_view other_entry);

}  // namespace spindle::pg
