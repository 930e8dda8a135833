// What belongs to the whole process: its streams and its signals.
#include <fcntl.h>
#include <unistd.h>

#include <boost/system/system_error.hpp>
#include <csignal>
#include <cstdlib>
#include <iostream>
#include <sstream>
#include <thread>

#include "absl/cleanup/cleanup.h"
#include "sim/cli/child_process.h"
#include "sim/cli/command_line.h"
#include "sim/io/atomic_file.h"

namespace tpusim {
namespace {

// A thread of its own takes these signals, so they act at once even in the middle of a long kernel.
// Threads that start later inherit the mask.
void ExitOnInterrupt() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  // Under nohup it is ignored, and must stay so.
  if (std::signal(SIGHUP, SIG_IGN) != SIG_IGN) {
    std::signal(SIGHUP, SIG_DFL);
    sigaddset(&signals, SIGHUP);
  }
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::thread([signals] {
    siginfo_t signal{};
    while (sigwaitinfo(&signals, &signal) < 0 || PassToChild(signal)) {
    }
    AtomicFile::DiscardAll();
    std::_Exit(128 + signal.si_signo);
  }).detach();
}

// Memory can also run out where nothing may throw, as in freeing a JSON tree, or for the stack of a
// new thread. Any other exception that gets here is a bug.
[[noreturn]] void OnTerminate() {
  AtomicFile::DiscardAll();
  try {
    if (const std::exception_ptr failure = std::current_exception())
      std::rethrow_exception(failure);
  } catch (const std::bad_alloc&) {
    std::fprintf(stderr, "tpusim: %s\n", kOutOfMemory);
    std::_Exit(kBadInput);
  } catch (const boost::system::system_error&) {
    std::fputs("tpusim: the host cannot start more threads; lower --threads\n", stderr);
    std::_Exit(kBadInput);
  } catch (const std::exception& bug) {
    std::fprintf(stderr, "tpusim: internal error: %s\n", bug.what());
  }
  std::abort();
}

// Else the next file that is opened would take the number, and with it all that is printed.
void OccupyClosedStreams() {
  for (int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
}

// A write past `ulimit -f`, or to a pipe that nobody reads, then fails like one to a full disk, and
// unfinished files are removed on the way out.
void SurviveFailedWrites() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGXFSZ);
  sigaddset(&signals, SIGPIPE);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
}

// Stops the command at the first write to standard output that fails.
int RunWhileHeard(std::vector<std::string> arguments, const Options& options, Terminal& terminal) {
  const absl::Cleanup stop_throwing = [] { std::cout.exceptions(std::ios::goodbit); };
  try {
    std::cout.exceptions(std::ios::badbit);
    const int status = RunCommandLine(std::move(arguments), options, terminal);
    std::cout.flush();
    return status;
  } catch (const std::ios::failure&) {
    std::cout.exceptions(std::ios::goodbit);
  }
  sigset_t pending;
  sigpending(&pending);
  if (sigismember(&pending, SIGPIPE) != 0) return 128 + SIGPIPE;  // As after `| head`: no news.
  terminal.Error("cannot write to standard output");
  return kBadInput;
}

Terminal::Features FeaturesOfStreams() {
  const char* kind = std::getenv("TERM");
  const char* no_colour = std::getenv("NO_COLOR");
  const bool capable = kind != nullptr && absl::string_view(kind) != "dumb";
  return {
      .colour = capable && (no_colour == nullptr || *no_colour == 0) && isatty(STDOUT_FILENO) != 0,
      .progress = capable && isatty(STDERR_FILENO) != 0};
}

// The first process also reports an error that only another one met, such as a missing file.
int RunInJob(std::vector<std::string> arguments, Options options, Transport& job) {
  const bool is_first = job.process() == 0;
  options.pod.transport = &job;
  options.writes_files = is_first;
  std::ostream nowhere(nullptr);
  std::ostringstream errors;
  Terminal own(is_first ? std::cout : nowhere, errors, {});
  int status = RunWhileHeard(std::move(arguments), options, own);
  if (is_first) std::cerr << errors.str();
  const std::vector<std::string> endings = job.Leave(static_cast<char>(status) + errors.str());
  for (size_t process = 1; process < endings.size(); ++process) {
    const absl::string_view message = absl::string_view(endings[process]).substr(1);
    status = std::max<int>(status, static_cast<uint8_t>(endings[process][0]));
    const bool is_news = &*std::ranges::find(endings, endings[process]) == &endings[process];
    if (is_first && is_news && !message.empty()) {
      std::cerr << "process " << process << ": " << message;
    }
  }
  return status;
}

}  // namespace

int Main(std::vector<std::string> arguments, JoinJob join) {
  std::set_terminate(OnTerminate);
  OccupyClosedStreams();
  SurviveFailedWrites();
  ExitOnInterrupt();
  Options defaults;
  defaults.pod.max_memory = DefaultMaxMemory();
  Terminal terminal(std::cout, std::cerr, FeaturesOfStreams());
  const absl::StatusOr<std::unique_ptr<Transport>> job = join != nullptr ? join() : nullptr;
  if (!job.ok()) {
    terminal.Error(job.status().message());
    return kBadInput;
  }
  return *job ? RunInJob(std::move(arguments), defaults, **job)
              : RunWhileHeard(std::move(arguments), defaults, terminal);
}

}  // namespace tpusim
