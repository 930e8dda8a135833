#include <sys/resource.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "sim/scenario/reader.h"

namespace tpusim {

int64_t DefaultMaxMemory() {
  int64_t min_limit = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGE_SIZE);
  // Each line is "id:controllers:group", and a limit on any group above that one applies too.
  std::ifstream groups("/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const bool unified = line.starts_with("0::");
    if (!unified && line.find(":memory:") == std::string::npos) continue;
    const std::filesystem::path root = unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/memory";
    std::filesystem::path group = line.substr(line.find(':', line.find(':') + 1) + 1);
    for (group = group.relative_path();; group = group.parent_path()) {
      std::ifstream file(root / group / (unified ? "memory.max" : "memory.limit_in_bytes"));
      if (int64_t limit = 0; file >> limit) min_limit = std::min(min_limit, limit);
      if (group.empty()) break;
    }
  }
  rlimit address_space = {RLIM_INFINITY, RLIM_INFINITY};
  getrlimit(RLIMIT_AS, &address_space);
  return static_cast<int64_t>(std::min<rlim_t>(min_limit / 5 * 4, address_space.rlim_cur));
}

}  // namespace tpusim
