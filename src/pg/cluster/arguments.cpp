#include "pg/cluster/arguments.hpp"

#include "pg/base/error.hpp"
#include "pg/base/names.hpp"

namespace spindle::pg {

void begin_administration(const char* function) {
  if (!call([] { return superuser(); })) {
    throw Error{ERRCODE_INSUFFICIENT_PRIVILEGE, fmt::format("must be superuser to call {}", function)};
  }
  call([function] {
    PreventCommandIfReadOnly(function);
    PreventInTransactionBlock(true, function);
  });
}

Datum required_argument(FunctionCallInfo fcinfo, int position, const char* name) {
  if (PG_ARGISNULL(position)) throw Error{ERRCODE_NULL_VALUE_NOT_ALLOWED, fmt::format("{} must not be null", name)};
  return PG_GETARG_DATUM(position);
}

std::string required_text(FunctionCallInfo fcinfo, int position, const char* name) {
  return text_of(required_argument(fcinfo, position, name));
}

std::optional<std::string> optional_text(FunctionCallInfo fcinfo, int position) {
  if (PG_ARGISNULL(position)) return std::nullopt;
  return text_of(PG_GETARG_DATUM(position));
}

void check_name(const std::string& name, const char* kind) {
  if (name.empty() || name.size() >= NAMEDATALEN) {
    throw Error{ERRCODE_INVALID_NAME, fmt::format("the name of a {} must have 1 to {} bytes", kind, NAMEDATALEN - 1)};
  }
}

}  // namespace spindle::pg
