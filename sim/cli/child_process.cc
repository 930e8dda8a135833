#include "sim/cli/child_process.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <mutex>

#include "sim/io/file.h"

namespace tpusim {
namespace {

std::mutex child_mutex;
pid_t child = 0;

std::vector<char*> PointersTo(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

std::vector<std::string> EnvironmentWith(const std::map<std::string, std::string>& variables) {
  std::vector<std::string> entries;
  for (char** next = environ; *next != nullptr; ++next) {
    const std::string entry = *next;
    if (!variables.contains(entry.substr(0, entry.find('=')))) entries.push_back(entry);
  }
  for (const auto& [name, value] : variables) entries.push_back(absl::StrCat(name, "=", value));
  return entries;
}

absl::StatusOr<pid_t> Spawn(std::vector<std::string> command,
                            std::vector<std::string> environment) {
  // This process blocks the signals that it handles, and a child would inherit that.
  sigset_t none;
  sigemptyset(&none);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &none);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const std::lock_guard lock(child_mutex);
  const int error = posix_spawnp(&child, command[0].c_str(), nullptr, &attributes,
                                 PointersTo(command).data(), PointersTo(environment).data());
  posix_spawnattr_destroy(&attributes);
  if (error != 0) return FileError(command[0], "run", error);
  return child;
}

}  // namespace

absl::StatusOr<int> RunChild(std::vector<std::string> command,
                             const std::map<std::string, std::string>& variables) {
  std::signal(SIGCHLD, SIG_DFL);  // Were it ignored, the exit status would be lost.
  ASSIGN_OR_RETURN(const pid_t started, Spawn(std::move(command), EnvironmentWith(variables)));
  // It keeps its number until it is reaped, so no signal can go to a stranger.
  siginfo_t ending{};
  while (waitid(P_PID, started, &ending, WEXITED | WNOWAIT) != 0 && errno == EINTR) {
  }
  const std::lock_guard lock(child_mutex);
  waitpid(std::exchange(child, 0), nullptr, 0);
  return ending.si_code == CLD_EXITED ? ending.si_status : 128 + ending.si_status;
}

bool PassToChild(const siginfo_t& signal) {
  const std::lock_guard lock(child_mutex);
  // The terminal sends Ctrl-C to the child too.
  const bool has_it = signal.si_signo == SIGINT && signal.si_code == SI_KERNEL;
  if (child != 0 && !has_it) kill(child, signal.si_signo);
  return child != 0;
}

}  // namespace tpusim
