#include "cli/account.hpp"

#include <pwd.h>
#include <unistd.h>

#include "cli/failure.hpp"

namespace spindle::cli {
namespace {

Account find_server_account() {
  if (geteuid() != 0) return current_account();
  for (const char* name : {"postgres", "nobody"}) {
    if (const passwd* entry = getpwnam(name)) return {name, entry->pw_uid, entry->pw_gid};
  }
  fail(R"(servers cannot run as root, and there is no user "postgres" or "nobody" to run them as)");
}

}  // namespace

Account current_account() { return {account_name(geteuid()), geteuid(), getegid()}; }

const Account& server_account() {
  static const Account account = find_server_account();
  return account;
}

std::string account_name(uid_t uid) {
  const passwd* entry = getpwuid(uid);
  return entry != nullptr ? entry->pw_name : std::to_string(uid);
}

}  // namespace spindle::cli
