// Reading files. Every error starts with the path.
#pragma once

#include <cerrno>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>

#include "ops/base/status.h"
#include "ops/tensor/buffer_pool.h"
#include "sim/io/mapped_file.h"

namespace tpusim {

inline constexpr int64_t kMaxTextBytes = int64_t{1} << 31;

struct Bytes {
  Buffer buffer;
  int64_t size = 0;
  std::shared_ptr<const MappedFile> mapped;  // Null if the bytes were copied.

  // Of a mapped file, the pages up to `end` stop counting as this process's memory.
  void Evict(int64_t first, int64_t end) const;

  // Evicts what it has copied.
  void CopyOut(int64_t offset, int64_t count, std::byte* to) const;

  absl::string_view view() const {
    return {reinterpret_cast<const char*>(buffer.get()), static_cast<size_t>(size)};
  }
};

// A large file is mapped, so the parts that nobody reads cost nothing.
absl::StatusOr<Bytes> ReadBytes(const std::string& path);

// As UTF-8, with its byte-order mark if it has one. The file is UTF-8, or UTF-16 with such a mark.
absl::StatusOr<Bytes> ReadTextBytes(const std::string& path);
absl::StatusOr<std::string> ReadText(const std::string& path);

// UTF-8 `text` in the encoding of the file whose bytes are `stored`.
absl::StatusOr<std::string> EncodedLike(absl::string_view stored, absl::string_view text);

absl::string_view WithoutByteOrderMark(absl::string_view text);

// `relative` as seen from the folder that holds `file`.
std::string PathBeside(const std::string& file, const std::string& relative);

// The same for every path that leads to one regular file. Nothing for a pipe, a device or no file.
using FileId = std::pair<uint64_t, uint64_t>;
std::optional<FileId> IdOfFile(const std::string& path);

// "path: cannot action: No space left on device".
absl::Status FileError(const std::string& path, absl::string_view action, int error = errno);

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};
using File = std::unique_ptr<std::FILE, CloseFile>;

}  // namespace tpusim
