#include "cli/server.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <optional>
#include <sstream>
#include <thread>

#include "cli/connection.hpp"
#include "cli/failure.hpp"
#include "cli/process.hpp"
#include "cli/runtime.hpp"

namespace spindle::cli {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr auto kPollInterval = 20ms;
constexpr auto kRelaunchInterval = 200ms;
constexpr auto kPortReleaseTimeout = 1s;  // A server that was just killed holds its port a moment longer.
constexpr auto kOrphanTimeout = 30s;      // Its backends hold its shared memory until they notice.
constexpr auto kSilenceTimeout = 60s;
constexpr auto kRecoveryTimeout = 30min;
constexpr auto kShutdownTimeout = 60s;

bool wait_until(Clock::duration timeout, const std::function<bool()>& done, Clock::duration pause = kPollInterval) {
  const Clock::time_point deadline = Clock::now() + timeout;
  while (!done()) {
    if (Clock::now() > deadline) return false;
    std::this_thread::sleep_for(pause);
  }
  return true;
}

fs::path pid_file(const Site& site) { return site.data / "postmaster.pid"; }

// The pid file outlives a killed server, and its number may name a zombie or a stranger. So look at the process.
bool serves(pid_t process, const Site& site) {
  return std::ranges::any_of(command_of(process), [&](const std::string& word) {
    std::error_code not_a_path;
    return fs::equivalent(word, site.data, not_a_path);
  });
}

std::optional<pid_t> postmaster(const Site& site) {
  pid_t process = 0;
  std::istringstream(read_if_present(pid_file(site))) >> process;
  return serves(process, site) ? std::optional(process) : std::nullopt;
}

// Zero if the port can be bound, else errno.
int bind_error(int port) {
  const int probe = checked(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0), "create a socket");
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);  // As the server does.
  const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {inet_addr(kHost)}};
  const int error = bind(probe, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 ? 0 : errno;
  close(probe);
  return error;
}

// True once the server serves; false if `has_died` first.
bool await_service(const Cluster& cluster, const Site& site, const std::function<bool()>& has_died) {
  Clock::time_point last_answer = Clock::now();
  Readiness readiness = Readiness::kSilent;
  const bool decided = wait_until(kRecoveryTimeout, [&] {
    if (has_died()) return true;
    readiness = ping(cluster.user_url(site, kMaintenanceDatabase));
    if (readiness != Readiness::kSilent) last_answer = Clock::now();
    if (Clock::now() - last_answer > kSilenceTimeout) {
      fail("{} runs but does not answer on port {}; see {}", site.name, site.port, site.log.string());
    }
    return readiness == Readiness::kServing;
  });
  if (!decided) fail("{} still refuses connections; see {}", site.name, site.log.string());
  return readiness == Readiness::kServing;
}

// Nothing if the new server serves; otherwise what it logged before it ended.
std::optional<std::string> launch_server(const Cluster& cluster, const Site& site) {
  // PostgreSQL takes a zombie for a live server. Its check on shared memory still keeps two servers apart.
  fs::remove(pid_file(site));
  const File log(site.log, O_RDWR | O_CREAT | O_APPEND);
  const auto log_start = static_cast<off_t>(fs::file_size(site.log));
  const pid_t child = launch(server_command(cluster, site.data), log);
  if (await_service(cluster, site, [&] { return has_ended(child); })) return std::nullopt;
  return log.read_from(log_start);
}

}  // namespace

bool is_running(const Site& site) { return postmaster(site).has_value(); }

void require_free_port(const Site& site) {
  int error = 0;
  if (wait_until(kPortReleaseTimeout, [&] { return (error = bind_error(site.port)) == 0; })) return;
  fail("{} cannot listen on {} port {}: {}", site.name, kHost, site.port, std::generic_category().message(error));
}

void start_server(const Cluster& cluster, const Site& site) {
  // A server that seems to run may be on its way out.
  if (await_service(cluster, site, [&] { return !is_running(site); })) return;
  require_free_port(site);
  std::optional<std::string> complaint;
  const auto launch_is_final = [&] {
    complaint = launch_server(cluster, site);
    return !complaint || complaint->find("pre-existing shared memory block") == std::string::npos;
  };
  wait_until(kOrphanTimeout, launch_is_final, kRelaunchInterval);
  if (complaint) fail("{} did not start:\n{}", site.name, *complaint);
}

void stop_server(const Site& site) {
  const std::optional<pid_t> process = postmaster(site);
  if (!process) return;
  // PostgreSQL's fast shutdown, then its immediate one, which leaves recovery to the next start.
  for (const int request : {SIGINT, SIGQUIT}) {
    kill(*process, request);
    if (wait_until(kShutdownTimeout, [&] { return !serves(*process, site); })) return;
  }
  fail("{} (process {}) does not stop; see {}", site.name, *process, site.log.string());
}

void reload_server(const Site& site) {
  if (const std::optional<pid_t> process = postmaster(site)) kill(*process, SIGHUP);
}

}  // namespace spindle::cli
