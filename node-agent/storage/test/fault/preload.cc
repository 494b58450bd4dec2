// Preloaded into a program, this puts a FaultSystem in place of System::Real. It obeys the Go
// package e2e/faults over a socket: each line is a command, and is answered with an empty line.

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <stdexcept>
#include <system_error>
#include <thread>

#include "base/file.h"
#include "fault/fault_system.h"
#include "fault/stopped_compactions.h"

namespace kaiso::storage {
namespace {

std::string Setting(const char* name) {
  const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): nothing changes the environment.
  if (value == nullptr) throw std::invalid_argument(std::string(name) + " is not set");
  return value;
}

int Connect(const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  path.copy(address.sun_path, sizeof address.sun_path - 1);
  const int fd = ::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (::connect(fd, reinterpret_cast<sockaddr*>(&address), sizeof address) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot connect to " + path);
  }
  return fd;
}

class Puppet {
 public:
  // Returns once the faults that were ordered before the start are in place.
  Puppet() {
    system_.is_pmem = true;
    if (std::filesystem::exists(saved_image_)) image_.Inherit(saved_image_);
    std::filesystem::remove(saved_image_);
    while (!started_ && ObeyNext()) {
    }
    std::thread([this] {
      while (ObeyNext()) {
      }
      Heal();
    }).detach();
  }

  System& system() { return system_; }

 private:
  bool ObeyNext() {
    std::string line;
    for (char next = 0; next != '\n'; line += next) {
      if (TEMP_FAILURE_RETRY(::read(socket_, &next, 1)) != 1) return false;
    }
    line.pop_back();
    const size_t space = line.find(' ');
    Obey(line.substr(0, space), line.substr(space + 1));
    Answer();
    return true;
  }

  void Obey(const std::string& command, const std::string& argument) {
    if (command == "start") {
      started_ = true;
    } else if (command == "hang") {
      system_.Hang({.under = argument});
    } else if (command == "fail") {
      system_.Fail({.under = argument}, EIO);
    } else if (command == "stop-compaction") {
      if (!stopped_) stopped_.emplace();
    } else if (command == "heal") {
      Heal();
    } else if (command == "kill") {
      DieAfter([&] { image_.Save(saved_image_); });
    } else if (command == "cut-power") {
      // Beside the files, which the program may still be reading. The test swaps them once it has ended.
      std::mt19937_64 random(std::stoull(argument));
      DieAfter([&] { image_.CrashInto(argument.substr(argument.find(' ') + 1), random); });
    } else {
      throw std::invalid_argument("unknown command " + command);
    }
  }

  void Answer() const { ::send(socket_, "\n", 1, MSG_NOSIGNAL); }

  void DieAfter(const std::function<void()>& last_act) {
    system_.Freeze();
    last_act();
    Answer();
    std::raise(SIGKILL);
  }

  void Heal() {
    system_.Heal();
    stopped_.reset();
  }

  const std::string folder_ = Setting("KAISO_FAULTS_FOLDER");
  const std::string saved_image_ = JoinPath(folder_, "image");
  const int socket_ = Connect(JoinPath(folder_, "socket"));
  FaultSystem system_;
  DiskImage& image_ = system_.TrackDurability(Setting("KAISO_FAULTS_ROOT"));
  bool started_ = false;
  std::optional<StoppedCompactions> stopped_;
};

}  // namespace

System& System::Real() {
  static auto* const puppet = new Puppet;  // Outlives threads that are still running at exit.
  return puppet->system();
}

}  // namespace kaiso::storage
