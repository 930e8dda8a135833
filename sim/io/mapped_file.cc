#include "sim/io/mapped_file.h"

#include <sys/mman.h>

#include <csignal>
#include <mutex>
#include <set>

namespace tpusim {

// The files that are mapped now. To touch a page past the end of one raises SIGBUS.
class MappedFile::Registry {
 public:
  static Registry& Get() {
    static Registry& registry = *new Registry;  // Tensors may outlive statics.
    return registry;
  }

  void Add(MappedFile* file) {
    const std::lock_guard lock(mutex_);
    files_.insert(file);
  }

  void Remove(MappedFile* file) {
    const std::lock_guard lock(mutex_);
    files_.erase(file);
  }

 private:
  Registry() {
    struct sigaction action = {};
    action.sa_sigaction = OnBusError;
    action.sa_flags = SA_SIGINFO;
    sigaction(SIGBUS, &action, &previous_);
  }

  // The lock is safe to take: a thread that holds it reads no mapped byte.
  static void OnBusError(int signal, siginfo_t* fault, void* /*context*/) {
    Registry& registry = Get();
    const std::lock_guard lock(registry.mutex_);
    for (MappedFile* file : registry.files_) {
      if (!file->Contains(fault->si_addr)) continue;
      file->cut_short_ = true;
      if (mmap(file->start_, file->info_.st_size, PROT_READ,
               MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0) != MAP_FAILED) {
        return;
      }
    }
    sigaction(signal, &registry.previous_, nullptr);
    std::raise(signal);
  }

  std::mutex mutex_;
  std::set<MappedFile*> files_;
  struct sigaction previous_ = {};
};

absl::StatusOr<MappedFile::Mapping> MappedFile::Map(const std::string& path, int descriptor,
                                                    const struct stat& info) {
  void* start = mmap(nullptr, info.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  REQUIRE(start != MAP_FAILED, path, ": cannot read it: ", std::generic_category().message(errno));
  const auto file = std::make_shared<MappedFile>();
  file->path_ = path;
  file->info_ = info;
  file->start_ = static_cast<std::byte*>(start);
  Registry::Get().Add(file.get());
  const auto unmap = [file](std::byte* bytes) {
    Registry::Get().Remove(file.get());
    file->start_ = nullptr;
    munmap(bytes, file->info_.st_size);
  };
  return Mapping{Buffer(file->start_.load(), unmap), file};
}

absl::Status MappedFile::CheckUnchanged() const {
  struct stat now = {};
  const bool same_file =
      stat(path_.c_str(), &now) == 0 && now.st_dev == info_.st_dev && now.st_ino == info_.st_ino;
  const bool written = now.st_size != info_.st_size || now.st_mtim.tv_sec != info_.st_mtim.tv_sec ||
                       now.st_mtim.tv_nsec != info_.st_mtim.tv_nsec;
  REQUIRE(!cut_short_ && !(same_file && written), path_,
          ": it was overwritten during the run; write new data to another file, and rename that");
  return absl::OkStatus();
}

bool MappedFile::Contains(const void* address) const {
  const auto start = reinterpret_cast<uintptr_t>(start_.load());
  return start != 0 &&
         reinterpret_cast<uintptr_t>(address) - start < static_cast<uintptr_t>(info_.st_size);
}

}  // namespace tpusim
