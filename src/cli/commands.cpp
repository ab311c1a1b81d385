#include "cli/commands.hpp"

#include <cstdlib>

#include "cli/failure.hpp"
#include "cli/process.hpp"
#include "cli/runtime.hpp"
#include "cli/server.hpp"

namespace spindle::cli {

void print_url(const fs::path& directory, int site_number, bool for_sites) {
  const Cluster cluster = Cluster::load(directory);
  const Site site = cluster.site(site_number);
  fmt::print("{}\n", for_sites ? cluster.site_url(site) : cluster.user_url(site));
}

void run_psql(const fs::path& directory, int site_number, const std::vector<std::string>& psql_arguments) {
  const Cluster cluster = Cluster::load(directory);
  const Site site = cluster.site(site_number);
  if (!is_running(site)) fail("{} is down; `spindle up {}` starts it", site.name, directory.string());

  // The environment keeps the password out of the process list, and lets the user's -d and -U win.
  setenv("PGHOST", kHost, 1);
  setenv("PGPORT", std::to_string(site.port).c_str(), 1);
  setenv("PGDATABASE", kDatabase, 1);
  setenv("PGUSER", kUserRole, 1);
  setenv("PGPASSWORD", cluster.user_password.c_str(), 1);
  for (const char* overriding : {"PGHOSTADDR", "PGSERVICE", "PGSSLMODE"}) unsetenv(overriding);

  Command psql = {installed_program("psql")};
  psql.insert(psql.end(), psql_arguments.begin(), psql_arguments.end());
  become(psql);
}

void down(const fs::path& directory, std::optional<int> site_number) {
  const ClusterLock lock(Cluster::load(directory).directory);
  const Cluster cluster = Cluster::load(directory);  // An `up` that held the lock may have added sites.
  const std::vector<Site> sites = site_number ? std::vector{cluster.site(*site_number)} : cluster.sites();
  in_parallel(sites, stop_server);
  for (const Site& site : sites) fmt::print("{} is down\n", site.name);
}

}  // namespace spindle::cli
