#include "sim/buckets/lengths.h"

#include <cmath>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "ops/base/limit.h"
#include "ops/base/text.h"
#include "sim/formats/csv.h"
#include "sim/formats/npy.h"
#include "sim/run/segments.h"
#include "sim/run/simulation.h"

namespace tpusim {
namespace {

constexpr int64_t kBytesALength = 32;  // With its batch, and room for the lists to grow.

absl::StatusOr<Lengths> NpyLengths(const Bytes& file) {
  ASSIGN_OR_RETURN(const Tensor tensor, ParseNpy(file));
  REQUIRE(std::ranges::count(tensor.dims(), 1) + 1 >= tensor.rank(),
          "expected a vector of lengths, not ", tensor.shape().ToString());
  Lengths lengths;
  for (int64_t i = 0; i < tensor.elements(); ++i) {
    const double length = IsComplex(tensor.type()) ? NAN : ToDouble(tensor.at(i));
    REQUIRE(length >= 0 && length == std::floor(length), "element ", i, ": ",
            NumberText(tensor.at(i), tensor.type()), " is not a length");
    lengths.values.push_back(ToInt(tensor.at(i)));
  }
  return lengths;
}

// Among those that were ragged in some step.
absl::StatusOr<int> ChooseDimension(const Scenario& scenario, const std::vector<bool>& ragged,
                                    absl::string_view wanted) {
  std::vector<int> candidates;
  std::vector<std::string> names;
  for (int d = 0; d < std::ssize(ragged); ++d) {
    if (!ragged[d]) continue;
    candidates.push_back(d);
    names.push_back(DimensionLabel(scenario, d));
    if (names.back() == wanted) return d;
  }
  REQUIRE(!candidates.empty(), "no dimension is ragged, so there is nothing to put in buckets");
  REQUIRE(wanted.empty(), "there is no ragged dimension ", Quoted(wanted),
          Suggestion(wanted, names));
  REQUIRE(candidates.size() == 1, "there are several ragged dimensions (",
          absl::StrJoin(names, ", "), "); choose one with --column");
  return candidates[0];
}

}  // namespace

std::string DimensionLabel(const Scenario& scenario, int dimension) {
  if (!scenario.dimensions[dimension].name.empty()) return scenario.dimensions[dimension].name;
  for (const Input& input : scenario.inputs) {
    const auto axis = std::ranges::find(input.axes, dimension, &Axis::dimension);
    if (axis != input.axes.end()) return absl::StrCat(input.name, ":", axis - input.axes.begin());
  }
  return "";
}

void AddStep(const StepSpec& spec, int dimension, Lengths& lengths) {
  const DimensionSizes& sizes = spec.dimensions[dimension];
  if (sizes.real.empty()) return;
  const size_t before = lengths.values.size();
  for (int64_t replica = 0; replica < spec.scenario->replicas; ++replica) {
    const bool packed = spec.scenario->dimensions[dimension].packed;
    std::ranges::copy(
        packed ? LengthsIn(sizes.segments.on(replica), /*by_row=*/false) : sizes.LengthsOn(replica),
        std::back_inserter(lengths.values));
  }
  if (lengths.values.size() > before) {
    lengths.batches.push_back(static_cast<int64_t>(lengths.values.size() - before));
  }
}

absl::StatusOr<Lengths> ScenarioLengths(Scenario scenario, absl::string_view dimension,
                                        const PodOptions& options) {
  // The present buckets may be too small, which is one reason to ask for new ones.
  for (Dimension& one : scenario.dimensions) {
    if (scenario.hlo_files.empty() && one.pad_to.kind == PadPolicy::Kind::kBuckets) {
      one.pad_to = {PadPolicy::Kind::kPowerOfTwo};
    }
  }
  std::vector<Lengths> lengths(scenario.dimensions.size());
  std::vector<bool> ragged(lengths.size());
  int64_t bytes = 0;
  RETURN_IF_ERROR(
      Simulation(scenario, options).ForEachSpec([&](const StepSpec& spec) -> absl::Status {
        for (int d = 0; d < std::ssize(lengths); ++d) {
          ragged[d] = ragged[d] || spec.dimensions[d].ragged;
          const int64_t before = std::ssize(lengths[d].values);
          AddStep(spec, d, lengths[d]);
          bytes += (std::ssize(lengths[d].values) - before) * kBytesALength;
        }
        REQUIRE_LIMIT(bytes <= options.max_memory, scenario.path, ": the sizes of ", spec.step + 1,
                      " steps are above --max-memory; lower --steps");
        return absl::OkStatus();
      }));
  ASSIGN_OR_RETURN(const int chosen,
                   At(scenario.path, ChooseDimension(scenario, ragged, dimension)));
  return std::move(lengths[chosen]);
}

absl::StatusOr<Lengths> LoadLengths(const std::string& path, absl::string_view column,
                                    const ReadOptions& read, const PodOptions& pod) {
  if (absl::EndsWithIgnoreCase(path, ".npy")) {
    REQUIRE(column.empty(), path, ": a .npy file has no columns");
    ASSIGN_OR_RETURN(const Bytes file, ReadBytes(path));
    return At(path, NpyLengths(file));
  }
  if (absl::EndsWithIgnoreCase(path, ".json")) {
    ASSIGN_OR_RETURN(const Json root, Json::Load(path));
    if (root.is_list()) {
      REQUIRE(column.empty(), path, ": a list has no columns");
      ASSIGN_OR_RETURN(Ints values, At(path, root.AsInts(0, kMaxDimension)));
      return Lengths{std::move(values)};
    }
    ASSIGN_OR_RETURN(Scenario scenario, ReadScenario(root, path, read));
    return ScenarioLengths(std::move(scenario), column, pod);
  }
  ASSIGN_OR_RETURN(Ints values, ReadLengths(path, column));
  return Lengths{std::move(values)};
}

}  // namespace tpusim
