#pragma once

#include <sys/types.h>

#include <string>

namespace spindle::cli {

// A user of the operating system.
struct Account {
  std::string name;
  uid_t uid;
  gid_t gid;
};

Account current_account();

// Who runs the servers: the caller, or an unprivileged user for root, whom PostgreSQL refuses.
const Account& server_account();

std::string account_name(uid_t uid);

}  // namespace spindle::cli
