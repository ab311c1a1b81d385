#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/membership.hpp"
#include "cli/server.hpp"

namespace spindle::cli {
namespace {

constexpr std::chrono::seconds kQueryTimeout{20};

void print_table(const Table& table) {
  std::vector<Table::Row> lines = {table.header};
  lines.insert(lines.end(), table.rows.begin(), table.rows.end());
  for (size_t column = 0; column + 1 < table.header.size(); ++column) {
    size_t width = 0;
    for (const Table::Row& line : lines) width = std::max(width, line[column].size());
    for (Table::Row& line : lines) line[column] = fmt::format("{:{}}", line[column], width);
  }
  for (const Table::Row& line : lines) fmt::print("  {}\n", fmt::join(line, "  "));
}

std::string state_of(const Cluster& cluster, const Site& site) {
  if (!is_running(site)) return "down";
  const Readiness readiness = ping(cluster.user_url(site, kMaintenanceDatabase));
  if (readiness == Readiness::kServing) return "up";
  return readiness == Readiness::kRefusing ? "starting or stopping" : "not answering";
}

// One view that needs an unreachable site does not hide the others.
void print_view(const Connection& node, std::string_view title, const std::string& sql) {
  fmt::print("\n{}\n", title);
  try {
    const Table table = node.query(sql);
    if (table.rows.empty()) return fmt::print("  none\n");
    print_table(table);
  } catch (const std::runtime_error& error) {
    fmt::print("  not available: {}", error.what());
  }
}

}  // namespace

void print_status(const fs::path& directory) {
  const Cluster cluster = Cluster::load(directory);
  Table sites{.header = {"site", "port", "state"}};
  for (const Site& site : cluster.sites()) {
    sites.rows.push_back({site.name, std::to_string(site.port), state_of(cluster, site)});
  }
  fmt::print("Sites\n");
  print_table(sites);

  const std::optional<Connection> node = connect_to_a_node(cluster, kQueryTimeout);
  if (!node) return fmt::print("\nNo node is up to tell of tables and segments.\n");
  print_view(*node, "Nodes", "SELECT name, role FROM sd.nodes ORDER BY name");
  print_view(*node, "Tables", "SELECT * FROM sd.tables ORDER BY 1");
  print_view(*node, "Segments", "SELECT table_name, node, lower, upper, rows FROM sd.segments");
}

}  // namespace spindle::cli
