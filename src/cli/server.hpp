#pragma once

#include "cli/cluster.hpp"

// The life of one site's server process.
namespace spindle::cli {

bool is_running(const Site& site);

// Fails if something else listens on the port of this stopped site.
void require_free_port(const Site& site);

// Starts the server unless it runs, and returns when it serves.
void start_server(const Cluster& cluster, const Site& site);

// Rolls back open transactions and returns when the server is gone. A stopped server is left alone.
void stop_server(const Site& site);

// Makes a running server read its settings again.
void reload_server(const Site& site);

}  // namespace spindle::cli
