#include <fmt/core.h>
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <cstdlib>

#include "cli/commands.hpp"
#include "cli/process.hpp"

namespace spindle::cli {
namespace {

constexpr int kMostSites = 100;
constexpr int kUsageError = 2;

class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", fmt::format("spindle {} for PostgreSQL {}", SPINDLE_VERSION, SPINDLE_PG_MAJOR));
    app_.require_subcommand(0, 1);
    add_up();
    add_url();
    add_sql();
    add_command("status", "Show the sites, tables and segments", [this] { print_status(directory_); });
    add_site_option(add_command("down", "Stop the sites", [this] { down(directory_, site_); }), "Stop only this site");
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::ParseError& error) {
      return app_.exit(error) == 0 ? EXIT_SUCCESS : kUsageError;
    }
    if (!app_.get_subcommands().empty()) return EXIT_SUCCESS;
    fmt::print(stderr, "{}", app_.help());
    return kUsageError;
  }

 private:
  CLI::App* add_command(const std::string& name, const std::string& description, const std::function<void()>& action) {
    CLI::App* command = app_.add_subcommand(name, description);
    command->add_option("DIR", directory_, "The cluster's directory")->required()->check([](const std::string& name) {
      return name.empty() ? "is empty" : "";
    });
    return command->callback([=] {
      if (name != "sql") forget_postgres_environment();  // They are meant for psql.
      action();
    });
  }

  void add_site_option(CLI::App* command, const std::string& description) {
    command->add_option("--site", site_, description)->type_name("K");
  }

  void add_up() {
    CLI::App* command = add_command("up", "Create sites and start those that are down", [this] {
      umask(S_IWGRP | S_IWOTH);  // The servers may run as another user, who must be able to read the runtime.
      up(directory_, up_);
    });
    command->add_option("--sites", up_.site_count, fmt::format("How many sites (default {})", kDefaultSiteCount))
        ->check(CLI::Range(1, kMostSites));
    command->add_option("--port", up_.first_port, fmt::format("The first site's port (default {})", kDefaultPort))
        ->check(CLI::Range(1, kHighestPort));
    command->add_option("--set", up_.assignments, "A server setting for every site; may be repeated")
        ->type_name("NAME=VALUE")
        ->allow_extra_args(false);
    command->add_flag("--no-join", up_.no_join, "Start new sites, but leave it to you to call sd_create_node");
  }

  void add_url() {
    CLI::App* command = add_command("url", "Print a superuser's URL for the database",
                                    [this] { print_url(directory_, site_.value_or(1), for_sites_); });
    add_site_option(command, "Which site (default 1)");
    command->add_flag("--for-sites", for_sites_, "The URL by which other sites reach it, for sd_create_node");
  }

  void add_sql() {
    CLI::App* command = add_command("sql", "Run psql on a site; other options go to psql", [this] {
      run_psql(directory_, site_.value_or(1), app_.get_subcommand("sql")->remaining());
    });
    add_site_option(command, "Which site (default 1)");
    command->allow_extras();
  }

  CLI::App app_{"Runs a Spindle cluster: several PostgreSQL servers that act as one database.", "spindle"};
  std::string directory_;
  std::optional<int> site_;
  bool for_sites_ = false;
  UpOptions up_;
};

}  // namespace
}  // namespace spindle::cli

int main(int argc, char** argv) {
  try {
    return spindle::cli::CommandLine().run(argc, argv);
  } catch (const std::exception& error) {
    const std::string_view message = error.what();
    std::fprintf(stderr, "spindle: %s%s", error.what(), message.ends_with('\n') ? "" : "\n");
    return EXIT_FAILURE;
  }
}
