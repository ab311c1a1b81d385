#include "cli/data_directory.hpp"

#include <fcntl.h>

#include "cli/failure.hpp"
#include "cli/process.hpp"
#include "cli/runtime.hpp"

namespace spindle::cli {
namespace {

// `overrides` take effect, but the server checks the `settings` that they replace all the same.
Command single_user_server(const Cluster& cluster, const fs::path& data, const Settings& settings,
                           const Settings& overrides = {}) {
  Command command = server_command(cluster, data, {"--single"});
  append_settings(command, settings);
  append_settings(command, overrides);
  command.emplace_back(kMaintenanceDatabase);
  return command;
}

void run_trial(const Command& server) {
  const Outcome outcome = run(server);
  // A bad setting of an extension draws only a warning.
  if (outcome.succeeded && outcome.output.find("WARNING:") == std::string::npos) return;
  const size_t banner = outcome.output.find("\nPostgreSQL stand-alone backend");
  fail("the server refuses these settings:\n{}", outcome.output.substr(0, banner));
}

void run_step(const Site& site, const Command& command, const std::string& input) {
  const Outcome outcome = run(command, input);
  if (!outcome.succeeded) fail("cannot create {}:\n{}", site.name, outcome.output);
}

bool wants_durability(const Cluster& cluster) {
  const auto fsync = cluster.settings.find("fsync");
  return fsync == cluster.settings.end() || fsync->second != "off";
}

void initialize(const Cluster& cluster, const Site& site, const fs::path& data) {
  fs::create_directory(data);
  File(data, O_RDONLY | O_DIRECTORY).give_to(server_account());

  // Keys must sort alike at every site, whatever the locale of whoever adds one.
  Command initdb = {installed_program("initdb"), "--pgdata", data, "--encoding=UTF8", "--locale=C.UTF-8"};
  initdb.insert(initdb.end(), {"--username", kUserRole, "--auth=scram-sha-256", "--pwfile=/dev/stdin"});
  if (!wants_durability(cluster)) initdb.emplace_back("--no-sync");
  run_step(site, initdb, cluster.user_password);

  run_step(site, single_user_server(cluster, data, {{"exit_on_error", "on"}, {"log_min_error_statement", "panic"}}),
           fmt::format("CREATE ROLE {} SUPERUSER LOGIN PASSWORD '{}'\n", kSiteRole, cluster.site_password));

  File(data / "postgresql.conf", O_WRONLY | O_APPEND)
      .write(fmt::format("port = {}\ninclude = '../{}'\n", site.port, kServerConfigName));
}

}  // namespace

void create_data_directory(const Cluster& cluster, const Site& site) {
  const fs::path staging = staging_path(site.data);
  fs::remove_all(staging);
  try {
    initialize(cluster, site, staging);
  } catch (...) {
    fs::remove_all(staging);
    throw;
  }
  fs::rename(staging, site.data);
}

void try_settings(const Cluster& cluster, const Site& idle_site) {
  const Settings settings = effective_settings(cluster.settings);
  const Settings plain_log = {{"log_min_messages", "warning"}, {"log_line_prefix", ""}, {"log_checkpoints", "off"}};
  run_trial(single_user_server(cluster, idle_site.data, settings, plain_log));

  // Only a postmaster loads certificates and weighs settings against each other. Asked for this value, it does both
  // and then exits without listening, but it keeps warnings to itself.
  Command postmaster = server_command(cluster, idle_site.data, {"-C", "shared_memory_size"});
  append_settings(postmaster, settings);
  run_trial(postmaster);
}

}  // namespace spindle::cli
