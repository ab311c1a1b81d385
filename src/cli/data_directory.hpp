#pragma once

#include "cli/cluster.hpp"

namespace spindle::cli {

// Makes the site's data directory, with both superusers in it. It appears complete or not at all.
void create_data_directory(const Cluster& cluster, const Site& site);

// Fails with the server's own complaint unless it starts cleanly with the cluster's settings. The trial runs in
// `idle_site`, whose server must be stopped: only a server that has loaded the extension can judge its settings.
void try_settings(const Cluster& cluster, const Site& idle_site);

}  // namespace spindle::cli
