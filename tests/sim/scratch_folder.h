// A folder of files that lasts for one test, and the command line run on them.
#pragma once

#include <filesystem>
#include <sstream>

#include "gmock/gmock.h"
#include "sim/cli/command_line.h"
#include "sim/io/atomic_file.h"
#include "tests/support/status_matchers.h"

namespace tpusim {

class ScratchFolder : public testing::Test {
 protected:
  struct Ending {
    int status;
    std::string out;
    std::string err;
  };

  void SetUp() override { ASSERT_NE(mkdtemp(folder_.data()), nullptr); }
  void TearDown() override { std::filesystem::remove_all(folder_); }

  std::string Path(const std::string& name) const { return folder_ + "/" + name; }
  std::string Read(const std::string& name) const { return ReadText(Path(name)).value(); }
  std::string Write(const std::string& name, absl::string_view bytes) const {
    EXPECT_EQ(WriteFile(Path(name), bytes), absl::OkStatus());
    return Path(name);
  }
  std::vector<std::string> Listing(const std::string& name = "") const {
    std::vector<std::string> names;
    for (const auto& entry : std::filesystem::directory_iterator(Path(name))) {
      names.push_back(entry.path().filename());
    }
    return names;
  }

  static Ending Tpusim(const std::vector<std::string>& arguments) {
    std::ostringstream out;
    std::ostringstream err;
    Terminal terminal(out, err, {});
    Options defaults;
    defaults.pod.max_memory = int64_t{1} << 30;
    const int status = RunCommandLine(arguments, defaults, terminal);
    return {status, out.str(), err.str()};
  }

  // The command on this scenario, which is saved as s.json.
  Ending Tpusim(const std::string& command, absl::string_view scenario,
                std::vector<std::string> flags = {}) const {
    flags.insert(flags.begin(), {command, Write("s.json", scenario)});
    return Tpusim(flags);
  }

  static void ExpectRefusal(const Ending& ending, const std::vector<std::string>& words) {
    EXPECT_EQ(ending.status, 2) << ending.out;
    ExpectMessage(Invalid(ending.err), words);
  }

 private:
  std::string folder_ = testing::TempDir() + "tpusim-XXXXXX";
};

}  // namespace tpusim
