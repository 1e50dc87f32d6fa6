#include "worker.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <system_error>
#include <utility>

#include "files.h"
#include "timing.h"

namespace jitney::cli {
namespace {

constexpr std::string_view script =
#include "worker_script.inc"
    ;

/// Where the script expects its requests.
constexpr int channel = 3;
/// A process that has closed its channel gets this long to end by itself, and so to tell why.
constexpr double grace_seconds = 2;

std::string last_line(std::string text) {
  text.erase(text.find_last_not_of(" \r\n") + 1);
  return text.substr(text.rfind('\n') + 1);
}

}  // namespace

Worker::Worker(const std::string& python, const std::filesystem::path& folder) : log_(folder / "log") {
  std::string program = python;
  std::string path = folder / "worker.py";
  write_file(path, script);
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    throw std::system_error(errno, std::generic_category(), "cannot make a socket");

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, ends[1], channel);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_.c_str(), O_WRONLY | O_CREAT | O_TRUNC, 0600);
  posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
  const std::array<char*, 3> arguments = {program.data(), path.data(), nullptr};
  const int error = posix_spawnp(&process_, python.c_str(), &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  close(ends[1]);
  socket_ = ends[0];
  if (error == 0) return;
  close(socket_);
  throw MissingSystem(
      fmt::format("cannot start {}: {}; name another with --python", python, std::strerror(error)));
}

Worker::~Worker() {
  end();
  close(socket_);
}

std::string Worker::ask(const std::string& request, double timeout_seconds) {
  if (process_ < 0) throw std::runtime_error("its process has ended");
  kill(process_, SIGCONT);
  const std::string line = request + '\n';
  if (send(socket_, line.data(), line.size(), MSG_NOSIGNAL) < 0) report_end();
  std::string reply;
  for (const Stopwatch watch; !reply.ends_with('\n');) {
    pollfd readable{socket_, POLLIN, 0};
    const double left = timeout_seconds - watch.seconds();
    if (left <= 0) {
      end();
      throw std::runtime_error(fmt::format("no answer within {} s; see --timeout", timeout_seconds));
    }
    if (poll(&readable, 1, static_cast<int>(left * 1000) + 1) <= 0) continue;
    std::array<char, 4096> piece{};
    const ssize_t count = read(socket_, piece.data(), piece.size());
    if (count <= 0) report_end();
    reply.append(piece.data(), count);
  }
  kill(process_, SIGSTOP);
  reply.pop_back();
  std::string text = reply.substr(reply.find(' ') + 1);
  if (reply.starts_with("missing ")) throw MissingSystem(text);
  if (!reply.starts_with("done ")) throw std::runtime_error(text);
  return text;
}

int Worker::end() {
  int status = 0;
  if (process_ < 0) return status;
  kill(process_, SIGKILL);
  waitpid(std::exchange(process_, -1), &status, 0);
  return status;
}

void Worker::report_end() {
  siginfo_t ended{};
  for (const Stopwatch watch; ended.si_pid == 0 && watch.seconds() < grace_seconds; usleep(1000))
    waitid(P_PID, process_, &ended, WEXITED | WNOHANG | WNOWAIT);
  const int status = end();
  const std::string cause =
      WIFSIGNALED(status) ? fmt::format("by signal {} ({})", WTERMSIG(status), strsignal(WTERMSIG(status)))
                          : fmt::format("with status {}", WEXITSTATUS(status));
  const std::string words = last_line(read_file(log_));
  throw std::runtime_error(fmt::format("its process ended {}{}{}", cause, words.empty() ? "" : ": ", words));
}

}  // namespace jitney::cli
