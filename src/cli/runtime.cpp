#include "cli/runtime.hpp"

#include "cli/failure.hpp"

namespace spindle::cli {
namespace {

fs::path in_runtime(const Cluster& cluster, const fs::path& installed) {
  return cluster.directory / "runtime" / installed.relative_path();
}

fs::path runtime_postgres(const Cluster& cluster) { return in_runtime(cluster, installed_program("postgres")); }

fs::path built_extension_directory() {
  return fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib" / "spindle";
}

// Renames the copy into place, because overwriting a file that a server has mapped would crash it.
void copy_if_changed(const fs::path& source, const fs::path& target) {
  const fs::file_time_type modified = fs::last_write_time(source);
  if (fs::is_regular_file(fs::symlink_status(target)) && fs::last_write_time(target) == modified) return;
  const fs::path copy = staging_path(target);
  fs::copy_file(source, copy, fs::copy_options::overwrite_existing);
  fs::permissions(copy, fs::perms::owner_all | fs::perms::group_read | fs::perms::group_exec | fs::perms::others_read |
                            fs::perms::others_exec);
  fs::last_write_time(copy, modified);
  fs::rename(copy, target);
}

void link_missing_entries(const fs::path& source, const fs::path& target) {
  for (const fs::directory_entry& entry : fs::directory_iterator(source)) {
    const fs::path link = target / entry.path().filename();
    if (!fs::exists(fs::symlink_status(link))) fs::create_symlink(entry.path(), link);
  }
}

}  // namespace

fs::path installed_program(std::string_view name) { return fs::path(SPINDLE_PG_BINDIR) / name; }

Command server_command(const Cluster& cluster, const fs::path& data, const Command& mode) {
  Command server = {runtime_postgres(cluster)};
  server.insert(server.end(), mode.begin(), mode.end());
  server.insert(server.end(), {"-D", data});
  if (SPINDLE_PG_MAJOR >= 18) {
    // A server whose paths were patched in after compiling, as conda does, ignores where its executable lies.
    append_settings(server, {{"dynamic_library_path", in_runtime(cluster, SPINDLE_PG_PKGLIBDIR)},
                             {"extension_control_path", in_runtime(cluster, SPINDLE_PG_SHAREDIR)}});
  }
  return server;
}

void append_settings(Command& server, const Settings& settings) {
  for (const auto& [name, value] : settings) server.insert(server.end(), {"-c", fmt::format("{}={}", name, value)});
}

void refresh_runtime(const Cluster& cluster) {
  const fs::path built = built_extension_directory();
  if (!fs::exists(built / "spindle.so")) fail("the extension is not in {}; `./dev build` makes it", built.string());

  const fs::path libraries = SPINDLE_PG_PKGLIBDIR;
  const fs::path extensions = fs::path(SPINDLE_PG_SHAREDIR) / "extension";
  const std::initializer_list<fs::path> mirrored = {SPINDLE_PG_BINDIR, SPINDLE_PG_SHAREDIR, libraries, extensions};
  // Directories come before links: were one of them a link, the copies would land in the installation.
  for (const fs::path& directory : mirrored) fs::create_directories(in_runtime(cluster, directory));

  copy_if_changed(installed_program("postgres"), runtime_postgres(cluster));
  for (const fs::path& file : fs::directory_iterator(built)) {
    copy_if_changed(file, in_runtime(cluster, file.extension() == ".so" ? libraries : extensions) / file.filename());
  }
  for (const fs::path& directory : mirrored) link_missing_entries(directory, in_runtime(cluster, directory));
}

}  // namespace spindle::cli
