#include <algorithm>
#include <iterator>

#include "cli/commands.hpp"
#include "cli/data_directory.hpp"
#include "cli/failure.hpp"
#include "cli/membership.hpp"
#include "cli/process.hpp"
#include "cli/runtime.hpp"
#include "cli/server.hpp"
#include "cli/undo.hpp"

namespace spindle::cli {
namespace {

std::vector<Site> sites_where(const Cluster& cluster, const std::function<bool(const Site&)>& condition) {
  std::vector<Site> chosen;
  std::ranges::copy_if(cluster.sites(), std::back_inserter(chosen), condition);
  return chosen;
}

void create_missing_directories(const fs::path& directory, Undo& undo) {
  fs::path path;
  for (const fs::path& name : directory) {
    path /= name;
    if (fs::is_directory(path)) continue;
    std::error_code error;
    if (fs::create_directory(path, error)) undo.add([path] { fs::remove(path); });
    if (error) fail("cannot create directory {}: {}", path.string(), error.message());
  }
}

Cluster claim_empty_directory(const fs::path& directory, int first_port, Undo& undo) {
  if (!fs::is_empty(directory)) {
    fail("{} is neither empty nor a Spindle cluster; name another directory", directory.string());
  }
  undo.add([directory, permissions = fs::status(directory).permissions()] {
    for (const fs::path& entry : fs::directory_iterator(directory)) fs::remove_all(entry);
    fs::permissions(directory, permissions);
  });
  if (server_account().uid != current_account().uid) {
    fs::permissions(directory, fs::perms::group_exec | fs::perms::others_exec, fs::perm_options::add);
  }
  Cluster cluster = Cluster::generate(directory, first_port);
  cluster.save();
  return cluster;
}

void require_access_for_servers(const fs::path& path, std::string_view remedy) {
  if (!run({"test", "-x", path}).succeeded) {
    fail("the servers run as user \"{}\", who cannot reach {}; {}", server_account().name, path.string(), remedy);
  }
}

// The cluster as the options want it.
Cluster with_options(const Cluster& before, const UpOptions& options) {
  const std::string directory = before.directory.string();
  if (before.postgres_major != SPINDLE_PG_MAJOR) {
    fail("{} holds data of PostgreSQL {}, but this spindle was built for {}", directory, before.postgres_major,
         SPINDLE_PG_MAJOR);
  }
  if (options.first_port.value_or(before.first_port) != before.first_port) {
    fail("{} has its ports from {}, and the sites know each other by them; omit --port", directory, before.first_port);
  }
  Cluster after = before;
  after.site_count = options.site_count.value_or(before.site_count > 0 ? before.site_count : kDefaultSiteCount);
  if (after.site_count < before.site_count) {
    fail("{} has {} sites, and --sites can only add; sd_drop_node empties one", directory, before.site_count);
  }
  if (after.first_port + after.site_count - 1 > kHighestPort) {
    fail("{} sites from port {} would pass port {}", after.site_count, after.first_port, kHighestPort);
  }
  for (const auto& [name, value] : parse_settings(options.assignments)) after.settings[name] = value;
  return after;
}

void create_sites(const Cluster& cluster, const std::vector<Site>& sites, Undo& undo) {
  undo.add([sites] {
    in_parallel(sites, [](const Site& site) {
      stop_server(site);
      fs::remove_all(site.data);
      fs::remove(site.log);
    });
  });
  in_parallel(sites, [&](const Site& site) { create_data_directory(cluster, site); });
}

// A site that holds data is no place for a trial, so without a new one this makes a scratch site.
void check_settings(const Cluster& cluster, const std::vector<Site>& new_sites) {
  if (!new_sites.empty()) return try_settings(cluster, new_sites.front());
  const Site scratch{.name = "a trial site", .port = cluster.first_port, .data = cluster.directory / "trial"};
  Undo cleanup;
  cleanup.add([&] { fs::remove_all(scratch.data); });
  fs::remove_all(scratch.data);
  create_data_directory(cluster, scratch);
  try_settings(cluster, scratch);
}

bool needs_restart(const Cluster& before, const Cluster& after, const Site& site) {
  const Connection server(after.user_url(site, kMaintenanceDatabase));
  return std::ranges::any_of(after.settings, [&](const auto& setting) {
    return std::ranges::count(before.settings, setting) == 0 &&
           server.finds("SELECT FROM pg_settings WHERE lower(name) = $1 AND context = 'postmaster'", {setting.first});
  });
}

void apply_settings(const Cluster& before, const Cluster& after, const Site& running_site) {
  if (needs_restart(before, after, running_site)) {
    stop_server(running_site);
  } else {
    reload_server(running_site);
  }
}

// Leaves every site of `after` serving, or arranges for `undo` to bring back `before`.
void bring_up(const Cluster& before, const Cluster& after, Undo& undo) {
  const std::vector<Site> running = sites_where(after, is_running);
  const std::vector<Site> stopped = sites_where(after, std::not_fn(is_running));
  const std::vector<Site> new_sites = sites_where(after, [](const Site& site) { return !fs::exists(site.data); });
  for (const Site& site : before.sites()) {
    // An empty site in its place would claim to hold rows that it has lost.
    if (!fs::exists(site.data)) fail("the data directory of {} is missing: {}", site.name, site.data.string());
  }
  for (const Site& site : stopped) require_free_port(site);

  refresh_runtime(after);
  create_sites(after, new_sites, undo);
  const bool settings_changed = after.settings != before.settings;
  if (settings_changed) {
    check_settings(after, new_sites);
    // Some settings pass the trial and still keep a server from starting.
    undo.add([before, running, stopped] {
      in_parallel(stopped, stop_server);
      in_parallel(running, [&](const Site& site) {
        reload_server(site);
        start_server(before, site);
      });
    });
  }
  if (settings_changed || after.site_count != before.site_count) {
    undo.add([before] { before.save(); });
    after.save();
  }
  if (settings_changed) in_parallel(running, [&](const Site& site) { apply_settings(before, after, site); });
  in_parallel(after.sites(), [&](const Site& site) { start_server(after, site); });
}

}  // namespace

void up(const fs::path& given_directory, const UpOptions& options) {
  const fs::path directory = fs::weakly_canonical(fs::absolute(given_directory));
  std::optional<ClusterLock> lock;  // Outlives the undoing.
  Undo undo;
  create_missing_directories(directory, undo);
  lock.emplace(directory);
  const Cluster before = Cluster::exists_in(directory)
                             ? Cluster::load(directory)
                             : claim_empty_directory(directory, options.first_port.value_or(kDefaultPort), undo);
  Cluster after = with_options(before, options);
  require_access_for_servers(directory, "name a directory whose parents that user may enter, such as one in /var/tmp");
  require_access_for_servers(installed_program("postgres"), "install PostgreSQL where that user can run it");
  bring_up(before, after, undo);
  undo.keep();

  enroll_new_sites(after, !options.no_join);
  for (const Site& site : after.sites()) fmt::print("{} is up on {}:{}\n", site.name, kHost, site.port);
}

}  // namespace spindle::cli
