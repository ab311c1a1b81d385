#include "pg/cluster/url.hpp"

#include "pg/remote/connection.hpp"

namespace spindle::pg {

std::map<std::string, std::string> parse_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> parsed{PQconninfoParse(url.c_str(), nullptr),
                                                                              PQconninfoFree};
  std::map<std::string, std::string> options;
  for (const PQconninfoOption* option = parsed.get(); option != nullptr && option->keyword != nullptr; ++option) {
    if (option->val != nullptr) options[option->keyword] = option->val;
  }
  if (options.empty()) {
    throw Error{ERRCODE_INVALID_PARAMETER_VALUE, "the URL of the node is malformed"}.hint(
        "Write it as postgresql://user:password@host:port.");
  }
  return options;
}

}  // namespace spindle::pg
