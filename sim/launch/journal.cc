// A process has two files. N.records is a sequence of CBOR items. N.calls is an array of `Calls`,
// whose rows are overwritten in place, so a call costs one small write and the file stays short.
#include "sim/launch/journal.h"

#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

namespace tpusim {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ArgumentInfo, name, dtype, dims, sharding)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(FunctionInfo, name, source, is_builtin, arguments)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Compilation, function, devices, step_seconds, peak_bytes,
                                   unpriced, hlo)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(UncomputedRead, line, shape)

namespace {

constexpr const char* kRecords = ".records";
constexpr const char* kCalls = ".calls";

std::string PathOf(const std::string& folder, int process) {
  return absl::StrCat(folder, "/", process);
}

std::string Encoded(const char* kind, const nlohmann::json& record) {
  std::string bytes;
  nlohmann::json::to_cbor({{kind, record}}, bytes);
  return bytes;
}

void LoadProcess(const std::string& path, Journal& journal) {
  const int64_t first = std::ssize(journal.compilations);
  std::ifstream records(path + kRecords, std::ios::binary);
  for (;;) {
    const nlohmann::json record =
        nlohmann::json::from_cbor(records, /*strict=*/false, /*allow_exceptions=*/false);
    if (record.is_discarded()) break;
    if (record.contains("read")) {
      journal.reads.push_back(record["read"].get<UncomputedRead>());
    } else {
      journal.compilations.push_back(record.at("compilation").get<Compilation>());
    }
  }
  std::ifstream rows(path + kCalls, std::ios::binary);
  for (Calls calls; rows.read(reinterpret_cast<char*>(&calls), sizeof calls);) {
    if (calls.compilation != Calls::kTransfers) calls.compilation += first;
    // A process that outlives the command may have compiled more by now.
    if (calls.compilation < std::ssize(journal.compilations)) journal.calls.push_back(calls);
  }
}

}  // namespace

Journal Journal::Load(const std::string& folder) {
  Journal journal;
  for (int process = 0; IdOfFile(PathOf(folder, process) + kRecords); ++process)
    LoadProcess(PathOf(folder, process), journal);
  return journal;
}

absl::StatusOr<JournalWriter> JournalWriter::Create(const LaunchSettings& settings) {
  JournalWriter writer;
  writer.keeps_timeline_ = settings.keeps_timeline;
  for (int process = 0; !writer.records_; ++process) {
    writer.path_ = PathOf(settings.folder, process);
    writer.records_.reset(std::fopen((writer.path_ + kRecords).c_str(), "wbxe"));
    if (!writer.records_ && errno != EEXIST) return FileError(writer.path_ + kRecords, "create");
  }
  writer.calls_.reset(std::fopen((writer.path_ + kCalls).c_str(), "wbe"));
  if (!writer.calls_) return FileError(writer.path_ + kCalls, "create");
  return writer;
}

absl::Status JournalWriter::Append(const std::string& record) {
  const bool written = std::fwrite(record.data(), record.size(), 1, records_.get()) == 1 &&
                       std::fflush(records_.get()) == 0;
  return written ? absl::OkStatus() : FileError(path_ + kRecords, "write");
}

absl::StatusOr<int64_t> JournalWriter::Add(const Compilation& compilation) {
  RETURN_IF_ERROR(Append(Encoded("compilation", compilation)));
  return compilations_++;
}

absl::Status JournalWriter::Add(const UncomputedRead& read) {
  return Append(Encoded("read", read));
}

absl::Status JournalWriter::AddCall(int64_t compilation, int64_t peak_bytes) {
  if (keeps_timeline_ && !open_rows_.contains(compilation)) open_rows_.clear();
  const auto [entry, is_new] = open_rows_.try_emplace(compilation, Row{rows_, {compilation}});
  if (is_new) ++rows_;
  auto& [position, calls] = entry->second;
  ++calls.count;
  calls.peak_bytes = std::max(calls.peak_bytes, peak_bytes);
  constexpr int64_t kSize = sizeof calls;
  const bool written = pwrite(fileno(calls_.get()), &calls, kSize, position * kSize) == kSize;
  return written ? absl::OkStatus() : FileError(path_ + kCalls, "write");
}

}  // namespace tpusim
