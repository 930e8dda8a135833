// A scenario as read and checked: names resolved, defaults filled in, data in its final type.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "ops/import/named/named_ops.h"
#include "runtime/padder/padder.h"
#include "sim/hardware/slice.h"
#include "sim/io/mapped_file.h"
#include "sim/scenario/executable_cache.h"

namespace tpusim {

inline constexpr int64_t kMaxSteps = 100'000'000;

// One tensor of data. Jagged lists are stored as a rectangle, with the lengths of their rows.
struct Block {
  Tensor tensor;
  std::vector<Ints> row_lengths;  // By axis, if any is jagged; empty for those that are not.

  // An empty list does not tell the sizes below it. From this axis on they are only guesses.
  int guessed_from = kMaxRank;
};

struct RandomSpec {
  bool normal = true;
  double low = 0;
  double high = 1;
  double stddev = 1;
  uint64_t seed = 0;
};

struct Source {
  enum class Kind : uint8_t {
    kNone,    // Only shapes are known, which is enough to inspect and to estimate.
    kListed,  // `value`, `per_replica` and `per_step`.
    kSplit,
    kRandom,
    kFill,
    kSizeOf,
    kSegmentsOf,
    kPositionsOf,
  };
  Kind kind = Kind::kNone;

  // By step in rotation, then for kListed by replica or one for all. kFill: [0][0].
  std::vector<std::vector<Block>> blocks;
  int split_axis = 0;
  RandomSpec random;
  int dimension = -1;  // kSizeOf, kSegmentsOf and kPositionsOf.
};

// One entry of a `shape`: a fixed size, or an index into Scenario::dimensions.
struct Axis {
  int64_t size = 0;
  int dimension = -1;

  bool fixed() const { return dimension < 0; }
  bool operator==(const Axis&) const = default;
};

// A size that may differ between replicas and steps. Each `null` in a shape has one of its own.
struct Dimension {
  std::string name;  // Empty if it has none.
  PadPolicy pad_to;
  std::vector<Ints> sizes;  // By step in rotation, then by replica. Empty if data gives them.

  // Of an input without `shape`: it is ragged only in steps where the replicas differ.
  bool inferred = false;

  bool per_row = false;
  Source row_lengths;  // Vectors of s32; kNone where jagged lists give the lengths.

  bool left = false;  // The padding goes in front of the data.

  // For data that is padded or packed already: s32 with the id of each position's document, and 0
  // in padding. Its axes are the first ones of the inputs, and then this dimension.
  Source segments;
  std::vector<Axis> segment_axes;
  bool packed = false;  // Otherwise a row is one document, of id 1.
};

struct Input {
  std::string name;
  std::string place;  // "inputs[2] ('x')", for errors.
  DType type = DType::kF32;
  std::vector<Axis> axes;
  Source source;
  Tensor pad_value;
  bool trust_padding = false;
  bool keep_in_range = false;
  bool random_key = false;
  int carried_from = -1;  // An index into Scenario::outputs.

  // Whether it is a mask, sizes, segment ids or positions that the padder makes.
  bool describes_padding() const {
    return source.kind == Source::Kind::kFill || source.dimension >= 0;
  }
};

// The shapes that a result would have if its program were made for other sizes.
struct UnpaddedShapes {
  Ints dimensions;              // Indices into Scenario::dimensions.
  std::map<Ints, Dims> shapes;  // By their sizes.
};

struct Output {
  enum class Collect : uint8_t { kNone, kConcat, kSum };
  std::string name;
  std::optional<std::vector<Axis>> axes;  // A negative size leaves an axis as it is.
  bool finds_padding = false;             // "shape": "auto", in place of `axes`.
  UnpaddedShapes unpadded;
  Collect collect = Collect::kNone;
  bool listed = true;  // False for one that only `carry` asks for.
};

struct HloFile {
  std::string path;
  Module module;
  std::shared_ptr<ExecutableCache> executables = std::make_shared<ExecutableCache>();

  // With `partitions`: the same program on shards, without the slices and gathers at its ends.
  std::optional<Module> sharded;
};

struct Scenario {
  std::string path;
  std::set<std::string> files;                                  // Those that it names.
  std::vector<std::shared_ptr<const MappedFile>> mapped_files;  // Those that its tensors view.
  std::string description;
  Slice slice;
  int64_t replicas = 1;
  int64_t partitions = 1;  // Cores that share the data of the one replica, and give whole results.
  int64_t steps = 1;
  int64_t batch = 0;  // 0: all rows.
  bool highest_precision = false;

  std::vector<Dimension> dimensions;
  std::vector<Input> inputs;    // In the order of the program's parameters.
  std::vector<Output> outputs;  // One for each result of the program.

  // The program is HLO files, or else named ops.
  std::vector<HloFile> hlo_files;  // The smallest first.
  std::vector<NamedOp> ops;

  int64_t cores() const { return replicas * partitions; }
  absl::string_view precision() const { return highest_precision ? "highest" : "default"; }

  bool IsPerRow(Axis axis) const { return !axis.fixed() && dimensions[axis.dimension].per_row; }

  bool HasSegments(Axis axis) const {
    return !axis.fixed() && dimensions[axis.dimension].segments.kind != Source::Kind::kNone;
  }
  bool HasSegments(absl::Span<const Axis> axes) const {
    return std::ranges::any_of(axes, [this](Axis axis) { return HasSegments(axis); });
  }

  // By axis; empty for one that has no name.
  std::vector<std::string> DimNames(const Input& input) const;

  // The outputs with these names, or all listed ones if there are no names.
  absl::StatusOr<std::vector<int>> SelectOutputs(const std::vector<std::string>& names) const;

  // The steps after which a `split` source starts again.
  int64_t BatchesIn(const Source& split) const;

  // The rows [first, first + count) of a `split` source that a step takes.
  std::pair<int64_t, int64_t> BatchOf(const Source& split, int64_t step) const;

  // How many of them each replica gets.
  Ints SharesOf(const Source& split, int64_t step) const;
};

}  // namespace tpusim
