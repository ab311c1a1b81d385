#include "cli/cluster.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <future>
#include <nlohmann/json.hpp>

#include "cli/failure.hpp"

namespace spindle::cli {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Cluster, postgres_major, first_port, site_count, enrolled_count, user_password,
                                   site_password, settings)

namespace {

fs::path state_file(const fs::path& directory) { return directory / "cluster.json"; }

// Hexadecimal needs no quoting in URLs or SQL.
std::string generate_password() {
  std::array<unsigned char, 16> bytes{};
  checked(getentropy(bytes.data(), bytes.size()), "generate a password");
  return fmt::format("{:02x}", fmt::join(bytes, ""));
}

std::string url(std::string_view role, std::string_view password, const Site& site, std::string_view database) {
  return fmt::format("postgresql://{}:{}@{}:{}/{}", role, password, kHost, site.port, database);
}

}  // namespace

Cluster Cluster::generate(const fs::path& directory, int first_port) {
  return {.directory = directory,
          .postgres_major = SPINDLE_PG_MAJOR,
          .first_port = first_port,
          .user_password = generate_password(),
          .site_password = generate_password()};
}

bool Cluster::exists_in(const fs::path& directory) { return fs::exists(state_file(directory)); }

Cluster Cluster::load(const fs::path& directory) {
  if (!exists_in(directory)) fail("{} is not a Spindle cluster; `spindle up` creates one", directory.string());
  const fs::path path = state_file(directory);
  struct stat status {};
  checked(stat(path.c_str(), &status), "read " + path.string());
  if (status.st_uid != geteuid()) {
    fail("{} belongs to user \"{}\"; run spindle as that user", directory.string(), account_name(status.st_uid));
  }
  try {
    auto cluster = nlohmann::json::parse(File(path, O_RDONLY).read_from(0)).get<Cluster>();
    cluster.directory = fs::canonical(directory);
    return cluster;
  } catch (const nlohmann::json::exception& error) {
    fail("{} does not describe a Spindle cluster: {}", path.string(), error.what());
  }
}

void Cluster::save() const {
  write_private_file(state_file(directory), nlohmann::json(*this).dump(2) + "\n", current_account());
  write_private_file(directory / kServerConfigName, to_config_file(effective_settings(settings)), server_account());
}

Site Cluster::site(int number) const {
  if (number < 1 || number > site_count) {
    fail("there is no site {}: {} has sites 1 to {}", number, directory.string(), site_count);
  }
  const std::string name = fmt::format("site{}", number);
  return {.name = name, .port = first_port + number - 1, .data = directory / name, .log = directory / (name + ".log")};
}

std::vector<Site> Cluster::sites() const {
  std::vector<Site> all;
  for (int number = 1; number <= site_count; ++number) all.push_back(site(number));
  return all;
}

std::string Cluster::user_url(const Site& site, std::string_view database) const {
  return url(kUserRole, user_password, site, database);
}

std::string Cluster::site_url(const Site& site) const { return url(kSiteRole, site_password, site, kDatabase); }

ClusterLock::ClusterLock(const fs::path& directory) : directory_(directory, O_RDONLY | O_DIRECTORY) {
  checked(flock(directory_.descriptor(), LOCK_EX), "lock " + directory.string());
}

void in_parallel(const std::vector<Site>& sites, const std::function<void(const Site&)>& action) {
  std::vector<std::future<void>> actions;
  actions.reserve(sites.size());
  for (const Site& site : sites) actions.push_back(std::async(std::launch::async, action, site));
  // A future's destructor waits for its action, so none outlives a failure.
  for (std::future<void>& pending : actions) pending.get();
}

}  // namespace spindle::cli
