// Scripts as pg_dump and pg_dumpall write them for psql.
#pragma once

#include <string_view>
#include <vector>

namespace spindle::core {

// Cuts a script after each semicolon outside quotes, leaving out psql's own commands and the comments between
// pieces. A statement with semicolons of its own, a rule for instance, comes as several pieces.
std::vector<std::string_view> split_script(std::string_view script);

}  // namespace spindle::core
