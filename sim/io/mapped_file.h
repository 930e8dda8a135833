#pragma once

#include <sys/stat.h>

#include <atomic>
#include <memory>
#include <string>

#include "ops/base/status.h"
#include "ops/tensor/buffer_pool.h"

namespace tpusim {

// A file that is read through memory, and that another program may write to meanwhile. Reading it
// never faults: what has been cut off reads as zeros. So nothing that was made from its bytes may
// be shown before `CheckUnchanged` has passed.
class MappedFile {
 public:
  struct Mapping {
    Buffer bytes;  // The file is unmapped when their last owner goes.
    std::shared_ptr<const MappedFile> file;
  };
  static absl::StatusOr<Mapping> Map(const std::string& path, int descriptor,
                                     const struct stat& info);

  // A file that was replaced by renaming, or deleted, still has its old bytes here.
  absl::Status CheckUnchanged() const;

  bool is_mapped() const { return start_ != nullptr; }
  bool Contains(const void* address) const;

 private:
  class Registry;

  std::string path_;
  struct stat info_ = {};
  std::atomic<std::byte*> start_ = nullptr;
  std::atomic<bool> cut_short_ = false;
};

}  // namespace tpusim
