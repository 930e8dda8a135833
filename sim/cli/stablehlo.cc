#include "sim/cli/stablehlo.h"

#include <cstdio>
#include <filesystem>

#include "ops/import/hlo/parser.h"
#include "sim/cli/child_process.h"
#include "sim/io/file.h"

namespace tpusim {
namespace {

constexpr int kRefused = 65;  // The file then holds the reason.
constexpr absl::string_view kScript = R"(
import sys
try:
    from tpusim.jax._stablehlo import convert_file
except ImportError:
    sys.exit(1)
sys.exit(0 if convert_file(int(sys.argv[1]), sys.argv[2] == "partition") else 65)
)";

// The Python that the command was installed with. A repaired wheel keeps the command itself in
// lib/python3.N/site-packages/tpusim.scripts.
std::string Interpreter() {
  std::error_code ignored;
  std::filesystem::path folder =
      std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
  if (folder.filename() == "tpusim.scripts")
    folder = (folder / "../../../../bin").lexically_normal();
  return std::filesystem::exists(folder / "python3", ignored) ? (folder / "python3").string()
                                                              : "python3";
}

}  // namespace

absl::StatusOr<std::string> ConvertInPython(absl::string_view module, bool partition) {
  // The child inherits the file, and writes its answer over the module.
  const std::unique_ptr<FILE, int (*)(FILE*)> file(std::tmpfile(), std::fclose);
  if (!file || std::fwrite(module.data(), 1, module.size(), file.get()) != module.size() ||
      std::fflush(file.get()) != 0) {
    return FileError("a temporary file", "write");
  }
  const std::string descriptor = absl::StrCat(fileno(file.get()));
  const int status = RunChild({Interpreter(), "-P", "-c", std::string(kScript), descriptor,
                               partition ? "partition" : "keep"},
                              {{"JAX_PLATFORMS", "cpu"}})
                         .value_or(1);
  REQUIRE(status == 0 || status == kRefused, kStableHloAdvice);
  ASSIGN_OR_RETURN(std::string answer, ReadText("/proc/self/fd/" + descriptor));
  REQUIRE(status == 0, answer);
  return answer;
}

}  // namespace tpusim
