#include "sim/io/atomic_file.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <mutex>
#include <set>
#include <tuple>

#include "absl/strings/ascii.h"
#include "absl/strings/str_format.h"

namespace tpusim {
namespace {

namespace fs = std::filesystem;

// The unfinished files of the whole process, which a signal must be able to find.
struct Drafts {
  std::recursive_mutex mutex;  // The thread that holds it may be the one that ends the process.
  std::set<std::string> paths;
  int64_t made = 0;

  static Drafts& Get() {
    static Drafts& drafts = *new Drafts;  // A signal may come while statics are destroyed.
    return drafts;
  }
};

// With `--trace /dev/stdout >> log`, a new file in the log's place would lose what it held.
std::optional<int> StandardStreamTo(const struct stat& file) {
  for (int stream : {STDOUT_FILENO, STDERR_FILENO}) {
    struct stat info = {};
    if (fstat(stream, &info) == 0 && info.st_dev == file.st_dev && info.st_ino == file.st_ino) {
      return stream;
    }
  }
  return std::nullopt;
}

// As far as this user and the file system allow.
void CopyOwnerAndMode(const struct stat& old, std::FILE* file) {
  std::ignore = fchown(fileno(file), geteuid() == 0 ? old.st_uid : geteuid(), old.st_gid);
  fchmod(fileno(file), old.st_mode & ACCESSPERMS);
}

}  // namespace

std::string PercentEncoded(absl::string_view name) {
  std::string encoded;
  for (char c : name) {
    if (absl::ascii_isalnum(c) || c == '_' || c == '-' || (c == '.' && !encoded.empty())) {
      encoded += c;
    } else {
      absl::StrAppendFormat(&encoded, "%%%02X", static_cast<unsigned char>(c));
    }
  }
  return encoded;
}

absl::Status PrepareFolder(const std::string& path) {
  std::error_code error;
  fs::create_directories(path, error);
  if (error) return FileError(path, "make this folder", error.value());
  if (access(path.c_str(), W_OK | X_OK) != 0) return FileError(path, "write to this folder");
  return absl::OkStatus();
}

absl::Status CheckReplaceable(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0) {
    return errno == ENOENT && !path.empty() ? absl::OkStatus() : FileError(path, "write it");
  }
  if (S_ISDIR(info.st_mode)) return FileError(path, "write it", EISDIR);
  return access(path.c_str(), W_OK) == 0 ? absl::OkStatus() : FileError(path, "write it");
}

std::string TargetOfWrite(const std::string& path) {
  constexpr int kMaxLinks = 40;
  std::error_code error;
  fs::path target = fs::absolute(path, error);
  for (int links = 0; links < kMaxLinks && fs::is_symlink(target, error); ++links) {
    target = target.parent_path() / fs::read_symlink(target, error);
  }
  const fs::path folder = fs::canonical(target.parent_path(), error);
  return error ? target : folder / target.filename();
}

struct AtomicFile::Draft {
  std::string path;  // As the user wrote it.
  std::string target;
  std::string temporary;  // Empty for what cannot be replaced.
  File file;
  int error = 0;

  void OpenTemporary() {
    target = TargetOfWrite(path);
    Drafts& drafts = Drafts::Get();
    const std::lock_guard lock(drafts.mutex);
    do {
      temporary =
          PathBeside(target, absl::StrCat(".tpusim-", getpid(), "-", drafts.made++, ".tmp"));
      file.reset(std::fopen(temporary.c_str(), "wbxe"));
    } while (!file && errno == EEXIST);
    if (file) drafts.paths.insert(temporary);
  }

  ~Draft() {
    const std::lock_guard lock(Drafts::Get().mutex);
    if (Drafts::Get().paths.erase(temporary) > 0) unlink(temporary.c_str());
  }
};

absl::StatusOr<AtomicFile> AtomicFile::Create(const std::string& path) {
  RETURN_IF_ERROR(CheckReplaceable(path));
  AtomicFile result;
  result.draft_ = std::make_shared<Draft>();
  Draft& draft = *result.draft_;
  draft.path = path;
  struct stat old = {};
  if (stat(path.c_str(), &old) != 0) {
    draft.OpenTemporary();
  } else if (!S_ISREG(old.st_mode)) {
    draft.file.reset(std::fopen(path.c_str(), "wbe"));
  } else if (const std::optional<int> stream = StandardStreamTo(old)) {
    draft.file.reset(fdopen(dup(*stream), "wb"));
  } else {
    draft.OpenTemporary();
    if (draft.file) CopyOwnerAndMode(old, draft.file.get());
  }
  if (!draft.file) return FileError(path, "write it");
  return result;
}

void AtomicFile::Write(absl::string_view bytes) {
  if (draft_->error != 0 || bytes.empty()) return;
  if (std::fwrite(bytes.data(), 1, bytes.size(), draft_->file.get()) != bytes.size()) {
    draft_->error = errno;
  }
}

absl::Status AtomicFile::status() const {
  return draft_->error == 0 ? absl::OkStatus() : FileError(draft_->path, "write it", draft_->error);
}

absl::Status AtomicFile::Close() {
  if (draft_->file && std::fclose(draft_->file.release()) != 0 && draft_->error == 0) {
    draft_->error = errno;
  }
  return status();
}

absl::Status AtomicFile::Commit() {
  absl::Status closed = Close();
  const std::shared_ptr<Draft> draft = std::move(draft_);
  if (!closed.ok() || draft->temporary.empty()) return closed;
  const std::lock_guard lock(Drafts::Get().mutex);
  if (std::rename(draft->temporary.c_str(), draft->target.c_str()) != 0) {
    return FileError(draft->path, "write it");
  }
  Drafts::Get().paths.erase(draft->temporary);
  return absl::OkStatus();
}

void AtomicFile::DiscardAll() {
  Drafts::Get().mutex.lock();  // For good: no draft may start or be put in place.
  for (const std::string& path : Drafts::Get().paths) unlink(path.c_str());
}

absl::Status WriteFile(const std::string& path, absl::string_view bytes) {
  ASSIGN_OR_RETURN(AtomicFile file, AtomicFile::Create(path));
  file.Write(bytes);
  return file.Commit();
}

}  // namespace tpusim
