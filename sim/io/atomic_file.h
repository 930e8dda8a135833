// Writing files. Every error starts with the path.
#pragma once

#include "sim/io/file.h"

namespace tpusim {

// Any text as one harmless file name: "dense/BiasAdd:0" is "dense%2FBiasAdd%3A0".
std::string PercentEncoded(absl::string_view name);

// Makes the folder if it is missing, and checks that it takes new files.
absl::Status PrepareFolder(const std::string& path);

// Checks that what is at `path`, if anything, may be overwritten.
absl::Status CheckReplaceable(const std::string& path);

// Where a write to `path` ends up: absolute, and past every link, even one to no file.
std::string TargetOfWrite(const std::string& path);

// A file that is written beside its place and renamed, so the old one stays until the new one is
// whole. Create it before a long run, and a bad destination is found in time. Pipes, devices and
// the file behind standard output cannot be replaced, and are written as they are.
class AtomicFile {
 public:
  static absl::StatusOr<AtomicFile> Create(const std::string& path);

  // A failure sticks, and shows in the calls below.
  void Write(absl::string_view bytes);
  absl::Status status() const;

  // Ends the writing, so that several files can be whole before the first replaces its old one.
  absl::Status Close();
  absl::Status Commit();

  // Removes every unfinished file, for a process that is about to exit without unwinding.
  static void DiscardAll();

 private:
  struct Draft;
  std::shared_ptr<Draft> draft_;
};

absl::Status WriteFile(const std::string& path, absl::string_view bytes);

}  // namespace tpusim
