// Which columns may order a table's segments, and what keeps a table in one piece.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

// The primary key's columns in its order, or none.
std::vector<std::string> primary_key_of(Oid relid);

// Why the table must stay at one node if it has this key, as a phrase for people.
std::optional<std::string> why_unsplittable(Oid relid, std::span<const std::string> key);

}  // namespace spindle::pg
