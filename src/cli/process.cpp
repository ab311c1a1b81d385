#include "cli/process.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>

#include "cli/failure.hpp"

namespace spindle::cli {
namespace {

std::vector<char*> to_argv(const Command& command) {
  std::vector<char*> argv;
  for (const std::string& word : command) argv.push_back(const_cast<char*>(word.c_str()));
  argv.push_back(nullptr);
  return argv;
}

bool assume(const Account& account) {
  if (geteuid() == account.uid) return true;
  return setgroups(1, &account.gid) == 0 && setgid(account.gid) == 0 && setuid(account.uid) == 0;
}

pid_t spawn(const Command& command, const File& input, const File& output) {
  const Account& account = server_account();
  const std::vector<char*> argv = to_argv(command);
  const pid_t child = checked(fork(), "start " + command.front());
  if (child != 0) return child;

  dup2(input.descriptor(), STDIN_FILENO);
  dup2(output.descriptor(), STDOUT_FILENO);
  dup2(output.descriptor(), STDERR_FILENO);
  // A server holding one of the caller's pipes would keep its reader waiting for ever.
  closefrom(STDERR_FILENO + 1);
  // The caller's working directory may be closed to the account.
  if (setsid() >= 0 && chdir("/") == 0 && assume(account)) execvp(argv.front(), argv.data());
  perror(argv.front());
  _exit(EXIT_FAILURE);
}

}  // namespace

Outcome run(const Command& command, std::string_view input) {
  const File input_file = File::temporary();
  const File output_file = File::temporary();
  input_file.write(input);
  input_file.rewind();
  int status = 0;
  checked(waitpid(spawn(command, input_file, output_file), &status, 0), "wait for " + command.front());
  return {.succeeded = status == 0, .output = output_file.read_from(0)};
}

pid_t launch(const Command& command, const File& output) { return spawn(command, File("/dev/null", O_RDONLY), output); }

bool has_ended(pid_t child) { return waitpid(child, nullptr, WNOHANG) != 0; }

Command command_of(pid_t process) {
  std::istringstream words(read_if_present(fmt::format("/proc/{}/cmdline", process)));
  Command command;
  for (std::string word; std::getline(words, word, '\0');) command.push_back(word);
  return command;
}

void become(const Command& command) {
  const std::vector<char*> argv = to_argv(command);
  execv(argv.front(), argv.data());
  throw std::system_error(errno, std::generic_category(), "cannot run " + command.front());
}

void forget_postgres_environment() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view assignment = *entry;
    if (assignment.starts_with("PG")) names.emplace_back(assignment.substr(0, assignment.find('=')));
  }
  for (const std::string& name : names) unsetenv(name.c_str());
}

}  // namespace spindle::cli
