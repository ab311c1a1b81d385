#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// The program's commands, as docs/cli.md describes them. Each throws on failure, with a message for the user.
namespace spindle::cli {

inline constexpr int kDefaultSiteCount = 3;
inline constexpr int kDefaultPort = 5501;
inline constexpr int kHighestPort = 65535;

// What is not given stays as the cluster has it.
struct UpOptions {
  std::optional<int> site_count;
  std::optional<int> first_port;
  std::vector<std::string> assignments;
  bool no_join = false;
};

void up(const std::filesystem::path& directory, const UpOptions& options);
void print_url(const std::filesystem::path& directory, int site_number, bool for_sites);
[[noreturn]] void run_psql(const std::filesystem::path& directory, int site_number,
                           const std::vector<std::string>& psql_arguments);
void print_status(const std::filesystem::path& directory);
// Without a number, stops every site.
void down(const std::filesystem::path& directory, std::optional<int> site_number);

}  // namespace spindle::cli
