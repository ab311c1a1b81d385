#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "cli/files.hpp"
#include "cli/settings.hpp"

// A cluster is a directory that holds several sites of one machine:
//
//   cluster.json   what `up` remembers, passwords included
//   server.conf    the settings that every site includes
//   runtime/       the PostgreSQL that runs the sites (runtime.hpp)
//   siteK/         a site's data directory
//   siteK.log      its server's log
namespace spindle::cli {

inline constexpr const char* kHost = "127.0.0.1";
inline constexpr const char* kDatabase = "spindle";
inline constexpr const char* kMaintenanceDatabase = "postgres";
inline constexpr const char* kUserRole = "postgres";
inline constexpr const char* kSiteRole = "spindle_site";
inline constexpr const char* kServerConfigName = "server.conf";

struct Site {
  std::string name;
  int port;
  fs::path data;
  fs::path log;
};

struct Cluster {
  fs::path directory;  // Absolute.
  int postgres_major = 0;
  int first_port = 0;
  int site_count = 0;
  // The first so many sites were made nodes, or left to the user. Never again: the user may have dropped one since.
  int enrolled_count = 0;
  std::string user_password;
  std::string site_password;
  Settings settings;  // Only those that the user chose.

  // A cluster with fresh passwords and no sites, not yet saved.
  static Cluster generate(const fs::path& directory, int first_port);
  static bool exists_in(const fs::path& directory);
  // Fails unless the directory holds a cluster of the caller's.
  static Cluster load(const fs::path& directory);
  void save() const;

  // Sites are numbered from 1.
  Site site(int number) const;
  std::vector<Site> sites() const;

  std::string user_url(const Site& site, std::string_view database = kDatabase) const;
  // How the other sites reach this one.
  std::string site_url(const Site& site) const;
};

// Keeps other commands from changing the cluster in this directory while it lives.
class ClusterLock {
 public:
  explicit ClusterLock(const fs::path& directory);

 private:
  File directory_;
};

// Acts on all the sites at once. When every action has ended, throws the first failure.
void in_parallel(const std::vector<Site>& sites, const std::function<void(const Site&)>& action);

}  // namespace spindle::cli
