// Queries for what users have put into a database. They run at any site, with or without the extension.
#pragma once

#include <string>
#include <string_view>

namespace spindle::pg {

// Users' lasting relations of these kinds, as `(oid, quoted name)`: `user_relations("rm")`.
std::string user_relations(std::string_view kinds);

// The description of one object that a user made, if there is any.
std::string some_user_object();

// A row if privileges, comments or settings differ from those of a new database.
std::string some_adjustment();

}  // namespace spindle::pg
