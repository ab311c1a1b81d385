// Which columns may order a table's segments, and what keeps a table in one piece.
#pragma once

#include "pg/base/postgres.hpp"

namespace spindle::pg {

std::vector<Oid> indexes_of(Relation table);

// The primary key's columns in its order, or none.
std::vector<std::string> primary_key_of(Oid relid);

// Why the table must stay at one node if it has this key, as a phrase for people. Each site's index sees only its own
// rows, so a unique or exclusion index holds across sites only if rows that conflict in it always have equal keys.
std::optional<std::string> why_unsplittable(Oid relid, std::span<const std::string> key);
// The same for the key that the table has.
std::optional<std::string> why_unsplittable(Oid relid);

}  // namespace spindle::pg
