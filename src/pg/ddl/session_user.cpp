#include "pg/ddl/session_user.hpp"

#include "pg/base/handles.hpp"
#include "pg/base/names.hpp"

extern "C" {
#include "parser/parser.h"
}

namespace spindle::pg {
namespace {

constexpr std::string_view kKeyword = "session_user";

bool parses(const std::string& sql) {
  const SettingScope quiet;
  quiet.set("client_min_messages", "error");
  try {
    call([&] { raw_parser(sql.c_str(), RAW_PARSE_DEFAULT); });
    return true;
  } catch (const Error&) {  // The parser holds nothing but memory.
    return false;
  }
}

bool continues_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_' || letter == '$' ||
         IS_HIGHBIT_SET(letter);
}

bool is_keyword_at(const std::string& sql, size_t position) {
  return pg_strncasecmp(&sql[position], kKeyword.data(), kKeyword.size()) == 0 && !continues_word(sql[position - 1]) &&
         !continues_word(sql[position + kKeyword.size()]);
}

}  // namespace

// PostgreSQL has no walker for the trees of DDL, so the grammar is asked instead. CURRENT_DATE can stand for the word
// in a string, a comment, an expression or a column label: anywhere but in place of a role.
std::string spell_out_session_user(std::string sql) {
  for (size_t position = 1; position < sql.size(); ++position) {
    if (!is_keyword_at(sql, position)) continue;
    if (parses(std::string{sql}.replace(position, kKeyword.size(), "current_date"))) continue;
    const std::string role = quoted_identifier(call([] { return GetUserNameFromId(GetSessionUserId(), false); }));
    sql.replace(position, kKeyword.size(), role);
    position += role.size();
  }
  return sql;
}

}  // namespace spindle::pg
