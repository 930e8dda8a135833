#include "sim/io/file.h"

#include <iconv.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <filesystem>

#include "absl/strings/match.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"

namespace tpusim {
namespace {

Bytes Owned(std::string text) {
  const auto owner = std::make_shared<std::string>(std::move(text));
  return {Buffer(owner, reinterpret_cast<std::byte*>(owner->data())), std::ssize(*owner)};
}

// A pipe does not tell its size, and may never end.
absl::StatusOr<Bytes> ReadPipe(const std::string& path, std::FILE* pipe) {
  std::string bytes;
  std::array<char, 1 << 14> block{};
  while (const size_t count = std::fread(block.data(), 1, block.size(), pipe)) {
    REQUIRE(bytes.size() + count <= kMaxTextBytes, path, ": it gives more than the limit of ",
            ByteText(kMaxTextBytes), " for a pipe");
    bytes.append(block.data(), count);
  }
  if (std::ferror(pipe) != 0) return FileError(path, "read it");
  return Owned(std::move(bytes));
}

absl::StatusOr<Bytes> ReadFile(const std::string& path, bool is_text) {
  constexpr int64_t kMinMapped = 1 << 18;
  REQUIRE(!absl::StrContains(path, '\0'), path, ": a path cannot hold a zero byte");
  const File file(std::fopen(path.c_str(), "rbe"));
  struct stat info = {};
  if (!file || fstat(fileno(file.get()), &info) != 0) return FileError(path, "read it");
  if (S_ISFIFO(info.st_mode)) return ReadPipe(path, file.get());
  REQUIRE(!S_ISDIR(info.st_mode), path, ": this is a folder, not a file");
  REQUIRE(S_ISREG(info.st_mode), path, ": this is not a regular file");
  REQUIRE(!is_text || info.st_size <= kMaxTextBytes, path, ": its ", info.st_size,
          " bytes are above the limit of ", ByteText(kMaxTextBytes), " for text");

  const auto size = static_cast<size_t>(info.st_size);
  if (info.st_size < kMinMapped) {
    Bytes bytes{AllocateBuffer(info.st_size), info.st_size};
    REQUIRE(std::fread(bytes.buffer.get(), 1, size, file.get()) == size, path,
            ": cannot read all of it");
    return bytes;
  }
  ASSIGN_OR_RETURN(MappedFile::Mapping mapping, MappedFile::Map(path, fileno(file.get()), info));
  return Bytes{std::move(mapping.bytes), info.st_size, std::move(mapping.file)};
}

// iconv's name, if the text starts with the byte-order mark of UTF-16. PowerShell's `>` writes it.
const char* WideEncoding(absl::string_view stored) {
  if (absl::StartsWith(stored, "\xFF\xFE")) return "UTF-16LE";
  return absl::StartsWith(stored, "\xFE\xFF") ? "UTF-16BE" : nullptr;
}

absl::StatusOr<std::string> Recode(absl::string_view text, const char* from, const char* to) {
  std::string recoded(2 * text.size(), '\0');
  char* in = const_cast<char*>(text.data());
  char* out = recoded.data();
  size_t unread = text.size();
  size_t room = recoded.size();
  iconv_t converter = iconv_open(to, from);
  REQUIRE(reinterpret_cast<intptr_t>(converter) != -1, "the C library cannot convert ", from);
  iconv(converter, &in, &unread, &out, &room);
  iconv_close(converter);
  REQUIRE(unread == 0, "byte ", text.size() - unread, " is not valid ", from);
  recoded.resize(recoded.size() - room);
  return recoded;
}

}  // namespace

void Bytes::Evict(int64_t first, int64_t end) const {
  const int64_t page = first - first % sysconf(_SC_PAGE_SIZE);
  if (mapped) madvise(buffer.get() + page, end - page, MADV_DONTNEED);
}

void Bytes::CopyOut(int64_t offset, int64_t count, std::byte* to) const {
  constexpr int64_t kPiece = 4 << 20;
  for (const int64_t end = offset + count; offset < end; offset += kPiece) {
    const int64_t limit = std::min(end, offset + kPiece);
    to = std::copy(buffer.get() + offset, buffer.get() + limit, to);
    Evict(offset, limit);
  }
}

absl::StatusOr<Bytes> ReadBytes(const std::string& path) {
  return ReadFile(path, /*is_text=*/false);
}

absl::StatusOr<Bytes> ReadTextBytes(const std::string& path) {
  ASSIGN_OR_RETURN(Bytes stored, ReadFile(path, /*is_text=*/true));
  const char* encoding = WideEncoding(stored.view());
  if (encoding == nullptr) return stored;
  ASSIGN_OR_RETURN(std::string text, At(path, Recode(stored.view(), encoding, "UTF-8")));
  return Owned(std::move(text));
}

absl::StatusOr<std::string> ReadText(const std::string& path) {
  ASSIGN_OR_RETURN(const Bytes bytes, ReadTextBytes(path));
  std::string text(bytes.size, '\0');
  bytes.CopyOut(0, bytes.size, reinterpret_cast<std::byte*>(text.data()));
  return text;
}

absl::StatusOr<std::string> EncodedLike(absl::string_view stored, absl::string_view text) {
  const char* encoding = WideEncoding(stored);
  if (encoding == nullptr) return std::string(text);
  return Recode(text, "UTF-8", encoding);
}

absl::string_view WithoutByteOrderMark(absl::string_view text) {
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

std::string PathBeside(const std::string& file, const std::string& relative) {
  return std::filesystem::path(file).parent_path() / relative;
}

std::optional<FileId> IdOfFile(const std::string& path) {
  struct stat info = {};
  if (stat(path.c_str(), &info) != 0 || !S_ISREG(info.st_mode)) return std::nullopt;
  return FileId(info.st_dev, info.st_ino);
}

absl::Status FileError(const std::string& path, absl::string_view action, int error) {
  return Invalid(path, ": cannot ", action, ": ", std::generic_category().message(error));
}

}  // namespace tpusim
