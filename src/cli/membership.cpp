#include "cli/membership.hpp"

#include "cli/failure.hpp"
#include "cli/server.hpp"

namespace spindle::cli {
namespace {

bool is_node(const Connection& connection, const Site& site) {
  return connection.finds("SELECT FROM sd.nodes WHERE name = $1", {site.name});
}

void create_database(const Cluster& cluster, const Site& site) {
  const Connection server(cluster.user_url(site, kMaintenanceDatabase));
  if (!server.finds("SELECT FROM pg_database WHERE datname = $1", {kDatabase})) {
    server.query(fmt::format("CREATE DATABASE {}", kDatabase));
  }
  Connection(cluster.user_url(site)).query("CREATE EXTENSION IF NOT EXISTS spindle");
}

void join_site(const Cluster& cluster, const Site& site) {
  std::optional<Connection> node = connect_to_a_node(cluster);
  if (!node) node.emplace(cluster.user_url(cluster.site(1)));
  if (!is_node(*node, site)) node->query("SELECT sd_create_node($1, $2)", {site.name, cluster.site_url(site)});
}

}  // namespace

std::optional<Connection> connect_to_a_node(const Cluster& cluster, std::chrono::seconds statement_timeout) {
  for (const Site& site : cluster.sites()) {
    if (!is_running(site)) continue;
    try {
      Connection connection(cluster.user_url(site), statement_timeout);
      if (is_node(connection, site)) return connection;
    } catch (const std::runtime_error&) {
      continue;  // A site that never joined has no such database.
    }
  }
  return std::nullopt;
}

void enroll_new_sites(Cluster& cluster, bool join) {
  while (cluster.enrolled_count < cluster.site_count) {
    const Site site = cluster.site(cluster.enrolled_count + 1);
    try {
      if (cluster.enrolled_count == 0) create_database(cluster, site);
      if (join) join_site(cluster, site);
    } catch (const std::runtime_error& error) {
      fail("the servers are running, but {} could not join; `spindle up` tries again:\n{}", site.name, error.what());
    }
    ++cluster.enrolled_count;
    cluster.save();
  }
}

}  // namespace spindle::cli
