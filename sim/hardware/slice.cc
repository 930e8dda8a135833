#include "sim/hardware/slice.h"

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/ir/module.h"
#include "sim/formats/json.h"
#include "sim/io/embedded.h"

namespace tpusim {
namespace {

constexpr absl::string_view kExtension = ".json";
constexpr size_t kMaxAxes = 6;

struct NumberKey {
  const char* key;
  double* value;
  double min;
  double max;
  bool is_optional = false;
};

absl::StatusOr<Chip> ReadChip(const Json& config) {
  Chip chip;
  double hbm_gib = 0;
  double block_mib = 0;
  double vmem_mib = 0;
  const NumberKey figures[] = {
      {"bf16_flops", &chip.bf16_flops, 1, 1e30},
      {"int8_ops", &chip.int8_ops, 1, 1e30, true},
      {"int4_ops", &chip.int4_ops, 1, 1e30, true},
      {"fp8_flops", &chip.fp8_flops, 1, 1e30, true},
      {"vector_ops", &chip.vector_ops, 1, 1e30},
      {"hbm_gib_per_device", &hbm_gib, 1e-9, 1e9},
      {"hbm_bandwidth", &chip.hbm_bandwidth, 1, 1e30},
      {"link_bandwidth", &chip.link_bandwidth, 1, 1e30},
      {"host_bandwidth", &chip.host_bandwidth, 1, 1e30},
      {"mxu_efficiency", &chip.mxu_efficiency, 1e-3, 1},
      {"hbm_efficiency", &chip.hbm_efficiency, 1e-3, 1},
      {"link_efficiency", &chip.link_efficiency, 1e-3, 1},
      {"launch_seconds", &chip.launch_seconds, 0, 1},
      {"collective_seconds", &chip.collective_seconds, 0, 1},
      {"hop_seconds", &chip.hop_seconds, 0, 1},
      {"block_mib", &block_mib, 0, 1e9},
      {"spare_vmem_mib", &vmem_mib, 0, 1e9, true},
      {"grid_step_seconds", &chip.grid_step_seconds, 0, 1, true},
      {"unit_overlap", &chip.unit_overlap, 0, 1, true},
      {"transfer_overlap", &chip.transfer_overlap, 0, 1, true},
      {"reduction_overlap", &chip.reduction_overlap, 0, 1, true},
  };
  std::vector<std::string> keys = {"generation",    "devices_per_chip", "mxu_size", "min_tile_rows",
                                   "default_slice", "slices",           "cubes"};
  for (const NumberKey& figure : figures) keys.emplace_back(figure.key);
  RETURN_IF_ERROR(config.CheckKeys(keys));

  for (const NumberKey& figure : figures) {
    if (figure.is_optional && !config.Find(figure.key)) continue;
    ASSIGN_OR_RETURN(const Json number, config.Get(figure.key));
    ASSIGN_OR_RETURN(*figure.value, number.AsDouble());
    if (!(*figure.value >= figure.min && *figure.value <= figure.max)) {
      return number.Expected(absl::StrCat("a number from ", figure.min, " to ", figure.max));
    }
  }
  chip.hbm_bytes_per_device = static_cast<int64_t>(hbm_gib * (1 << 30));
  chip.block_bytes = static_cast<int64_t>(block_mib * (1 << 20));
  chip.spare_vmem_bytes = static_cast<int64_t>(vmem_mib * (1 << 20));
  ASSIGN_OR_RETURN(chip.generation, config.GetString("generation"));
  ASSIGN_OR_RETURN(chip.devices, config.GetInt("devices_per_chip", 1, 64));
  ASSIGN_OR_RETURN(chip.mxu_size, config.GetInt("mxu_size", 1, 65536));
  ASSIGN_OR_RETURN(chip.min_tile_rows, config.GetInt("min_tile_rows", 1, 8));
  return chip;
}

absl::Status ReadGrid(const Json& entry, Slice& slice) {
  RETURN_IF_ERROR(entry.CheckKeys({"topology", "wraps"}));
  ASSIGN_OR_RETURN(const Json topology, entry.Get("topology"));
  ASSIGN_OR_RETURN(slice.topology, topology.AsInts(1, kMaxReplicas));
  if (slice.topology.empty() || slice.topology.size() > kMaxAxes) {
    return topology.Error("needs from 1 to ", kMaxAxes, " axes");
  }
  if (slice.chips() > kMaxReplicas / slice.chip.devices) {
    return topology.Error("has more devices than the limit of ", kMaxReplicas);
  }
  slice.wraps.assign(slice.topology.size(), false);
  const std::optional<Json> wraps = entry.Find("wraps");
  if (!wraps) return absl::OkStatus();
  ASSIGN_OR_RETURN(const std::vector<Json> axes, wraps->Items());
  if (axes.size() != slice.wraps.size()) return wraps->Error("needs one entry for each axis");
  for (size_t axis = 0; axis < axes.size(); ++axis) {
    ASSIGN_OR_RETURN(slice.wraps[axis], axes[axis].AsBool());
  }
  return absl::OkStatus();
}

// From the smallest to the largest.
absl::StatusOr<std::vector<std::string>> SliceNames(const Json& config) {
  ASSIGN_OR_RETURN(const Json slices, config.Get("slices"));
  ASSIGN_OR_RETURN(const auto members, slices.Members());
  std::vector<std::string> names;
  for (const auto& member : members) names.push_back(member.first);
  std::ranges::stable_sort(names, {}, &std::string::size);
  return names;
}

// The lengths in "v5p-4x4x12", from the shortest; or the one number in "v5p-384". Else nothing.
Ints NumbersIn(absl::string_view name) {
  Ints numbers;
  for (absl::string_view digits : absl::StrSplit(name.substr(name.rfind('-') + 1), 'x')) {
    int64_t& number = numbers.emplace_back();
    if (!absl::SimpleAtoi(digits, &number) || number < 1 || number > kMaxReplicas) return {};
  }
  std::ranges::sort(numbers);
  return numbers;
}

// Optical switches join cubes of chips into a torus of any shape.
struct Cubes {
  int64_t side = 0;
  int64_t cores = 0;  // Of one cube, as a slice's name counts them.
  int64_t max_count = 0;

  // Of so many cubes: the shortest longest axis, and then the longest shortest one.
  Ints Topology(int64_t count) const {
    Ints best = {1, 1, count};
    for (int64_t x = 1; x * x * x <= count; ++x) {
      for (int64_t y = x; x * y * y <= count; ++y) {
        if (count % (x * y) == 0 && count / (x * y) <= best[2]) best = {x, y, count / (x * y)};
      }
    }
    for (int64_t& length : best) length *= side;
    return best;
  }

  // Empty unless `numbers` are a count of cores, or lengths, that whole cubes can make.
  Ints TopologyOf(const Ints& numbers) const {
    const bool counts = numbers.size() == 1 && numbers[0] % cores == 0;
    const Ints topology = counts ? Topology(numbers[0] / cores) : numbers;
    const bool is_whole = topology.size() == 3 &&
                          std::ranges::all_of(topology, [&](int64_t n) { return n % side == 0; });
    return is_whole && Product(topology) <= Product({side, side, side, max_count}) ? topology
                                                                                   : Ints();
  }
};

absl::StatusOr<Cubes> ReadCubes(const Json& entry) {
  RETURN_IF_ERROR(entry.CheckKeys({"side", "cores", "max_count"}));
  Cubes cubes;
  ASSIGN_OR_RETURN(cubes.side, entry.GetInt("side", 1, 16));
  ASSIGN_OR_RETURN(cubes.cores, entry.GetInt("cores", 1, kMaxReplicas));
  ASSIGN_OR_RETURN(cubes.max_count, entry.GetInt("max_count", 1, kMaxReplicas));
  return cubes;
}

// For a name that is not listed: a listed slice of that topology, or one of whole cubes.
absl::Status FindGrid(const Json& config, const std::string& name,
                      const std::vector<std::string>& names, Slice& slice) {
  const Ints numbers = NumbersIn(name);
  ASSIGN_OR_RETURN(const Json slices, config.Get("slices"));
  std::vector<std::string> listed;
  for (const std::string& other : names) {
    RETURN_IF_ERROR(ReadGrid(*slices.Find(other), slice));
    if (numbers.size() > 1 && std::ranges::is_permutation(numbers, slice.topology)) {
      return absl::OkStatus();
    }
    const bool as_grid = numbers.size() > 1;
    listed.push_back(as_grid ? absl::StrJoin(slice.topology, "x") : other);
  }
  if (const std::optional<Json> entry = config.Find("cubes")) {
    ASSIGN_OR_RETURN(const Cubes cubes, ReadCubes(*entry));
    slice.topology = cubes.TopologyOf(numbers);
    slice.wraps.assign(slice.topology.size(), true);
    if (!slice.topology.empty() && slice.devices() <= kMaxReplicas) return absl::OkStatus();
    listed.push_back(absl::StrCat("and any of up to ", cubes.max_count, " whole cubes of ",
                                  absl::StrJoin(Ints(3, cubes.side), "x"), " chips, or ",
                                  cubes.cores, " cores"));
  }
  return Invalid("there is no slice ", Quoted(name), Suggestion(name, names), " (",
                 slice.chip.generation, " has ", absl::StrJoin(listed, ", "), ")");
}

// An empty name asks for the default slice.
absl::StatusOr<Slice> ReadSlice(const Json& config, std::string name) {
  Slice slice;
  ASSIGN_OR_RETURN(slice.chip, ReadChip(config));
  if (name.empty()) {
    ASSIGN_OR_RETURN(name, config.GetString("default_slice"));
  }
  ASSIGN_OR_RETURN(const std::vector<std::string> names, SliceNames(config));
  ASSIGN_OR_RETURN(const Json slices, config.Get("slices"));
  const std::optional<Json> entry = slices.Find(name);
  RETURN_IF_ERROR(entry ? ReadGrid(*entry, slice) : FindGrid(config, name, names, slice));
  return slice;
}

absl::StatusOr<Slice> BuiltInSlice(absl::string_view spelling) {
  const std::string name = absl::StrCat(absl::StartsWith(spelling, "7x-") ? "tpu" : "",
                                        absl::StrReplaceAll(spelling, {{"v5litepod-", "v5e-"}}));
  const EmbeddedFiles configs = EmbeddedConfigs();
  const auto file = configs.find(absl::StrCat(name.substr(0, name.find('-')), kExtension));
  if (file != configs.end()) {
    ASSIGN_OR_RETURN(const Json config, Json::Parse(file->second));
    return ReadSlice(config, name);
  }
  std::vector<std::string> names;
  std::vector<absl::string_view> generations;
  for (const auto& [file_name, text] : configs) {
    ASSIGN_OR_RETURN(const Json config, Json::Parse(text));
    ASSIGN_OR_RETURN(const std::vector<std::string> more, SliceNames(config));
    names.insert(names.end(), more.begin(), more.end());
    generations.push_back(absl::StripSuffix(file_name, kExtension));
  }
  return Invalid("there is no slice ", Quoted(spelling), Suggestion(name, names),
                 " (the generations are ", absl::StrJoin(generations, ", "),
                 "; a file of your own must end in ", kExtension, ")");
}

absl::StatusOr<Slice> SliceInFile(absl::string_view name, const std::filesystem::path& directory) {
  const size_t end = name.rfind(kExtension) + kExtension.size();
  const std::string path = directory / std::string(name.substr(0, end));
  ASSIGN_OR_RETURN(const Json config, Json::Load(path));
  return At(path, ReadSlice(config, std::string(absl::StripPrefix(name.substr(end), ":"))));
}

}  // namespace

absl::StatusOr<Slice> ResolveSlice(absl::string_view name, const std::filesystem::path& directory) {
  ASSIGN_OR_RETURN(Slice slice, absl::StrContains(name, kExtension) ? SliceInFile(name, directory)
                                                                    : BuiltInSlice(name));
  slice.name = std::string(name);
  return slice;
}

}  // namespace tpusim
