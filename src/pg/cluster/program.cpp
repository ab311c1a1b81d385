#include "pg/cluster/program.hpp"

#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "pg/base/handles.hpp"
#include "pg/cluster/url.hpp"

extern "C" {
#include "storage/latch.h"
#include "utils/wait_event.h"
}

namespace spindle::pg {
namespace {

constexpr long kPollMs = 5;

Error system_failure(const std::string& action, int code) {
  return {ERRCODE_SYSTEM_ERROR, fmt::format("could not {}: {}", action, std::strerror(code))};
}

// A file without a name that only this user can read. Unlike a pipe, it never makes its writer wait.
class Capture {
 public:
  Capture() {
    if (!file_) throw system_failure("create a temporary file", errno);
  }
  [[nodiscard]] int descriptor() const { return fileno(file_.get()); }
  [[nodiscard]] std::string text() const {
    std::string text;
    std::array<char, BUFSIZ> block{};
    if (std::fseek(file_.get(), 0, SEEK_SET) != 0) throw system_failure("read a temporary file", errno);
    while (const size_t size = std::fread(block.data(), 1, block.size(), file_.get())) text.append(block.data(), size);
    if (std::ferror(file_.get()) != 0) throw system_failure("read a temporary file", errno);
    return text;
  }

 private:
  std::unique_ptr<FILE, int (*)(FILE*)> file_{std::tmpfile(), std::fclose};
};

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers(strings.size() + 1);
  std::ranges::transform(strings, pointers.begin(), [](std::string& text) { return text.data(); });
  return pointers;
}

// Every user of the machine can read a command line, so the password goes into the environment.
std::string connection_string(const Address& server, std::vector<std::string>& environment) {
  auto options = parse_url(server.url);
  options["dbname"] = server.database;
  options["options"] = "-c standard_conforming_strings=on -c sd.local_only=on -c sd.propagate_ddl=off";
  if (options.contains("sslpassword")) {
    throw Error{ERRCODE_FEATURE_NOT_SUPPORTED, "the URL of a node cannot have an sslpassword"};
  }
  if (auto password = options.extract("password")) environment.push_back("PGPASSWORD=" + password.mapped());
  std::string text;
  for (const auto& [keyword, value] : options) {
    text += keyword + "='";
    for (const char letter : value) {
      if (letter == '\'' || letter == '\\') text += '\\';
      text += letter;
    }
    text += "' ";
  }
  return text;
}

pid_t spawn(std::vector<std::string> command, std::vector<std::string> environment, const Capture& output,
            const Capture& complaint) {
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  const Finally release{[&] { posix_spawn_file_actions_destroy(&files); }};
  posix_spawn_file_actions_adddup2(&files, output.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&files, complaint.descriptor(), STDERR_FILENO);
  pid_t child = 0;
  const int failure = posix_spawn(&child, command[0].c_str(), &files, nullptr, pointers_to(command).data(),
                                  pointers_to(environment).data());
  if (failure != 0) throw system_failure("run " + command[0], failure);
  return child;
}

bool succeeds(pid_t child) {
  int status = -1;
  try {
    while (waitpid(child, &status, WNOHANG) == 0) {
      call([] {
        WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, kPollMs, PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
      });
    }
  } catch (...) {
    kill(child, SIGKILL);
    waitpid(child, nullptr, 0);
    throw;
  }
  return status == 0;
}

}  // namespace

std::string run_program(const std::string& name, const Address& server, std::vector<std::string> arguments) {
  std::vector<std::string> environment;
  arguments.insert(arguments.begin(), {std::filesystem::path{my_exec_path}.replace_filename(name), "--no-password",
                                       "--dbname=" + connection_string(server, environment)});
  for (char** variable = environ; *variable != nullptr; ++variable) environment.emplace_back(*variable);

  const Capture output;
  const Capture complaint;
  if (!succeeds(spawn(std::move(arguments), std::move(environment), output, complaint))) {
    throw Error{ERRCODE_EXTERNAL_ROUTINE_EXCEPTION, fmt::format("{} failed at node \"{}\"", name, server.node_name)}
        .detail(complaint.text());
  }
  return output.text();
}

}  // namespace spindle::pg
