#include "sim/hardware/placement.h"
#include "tests/support/status_matchers.h"

namespace tpusim {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::ElementsAreArray;

TEST(Slice, NamesCountCoresAndDevicesDiffer) {
  for (const auto& [name, chips, devices] : {std::tuple{"v3-8", 4, 8},
                                             {"v4-8", 4, 4},
                                             {"v5e-16", 16, 16},
                                             {"v5litepod-16", 16, 16},
                                             {"v5p-8192", 4096, 4096},
                                             {"v6e-1", 1, 1},
                                             {"v2-512", 256, 512},
                                             {"tpu7x-8", 4, 8}}) {
    ASSERT_OK_AND_ASSIGN(const Slice slice, ResolveSlice(name));
    EXPECT_EQ(slice.name, name);
    EXPECT_EQ(slice.chips(), chips) << name;
    EXPECT_EQ(slice.devices(), devices) << name;
  }
  ExpectError(ResolveSlice("v5e-17"), {"'v5e-17'", "did you mean", "v5e-256"});
  ExpectError(ResolveSlice("tpu7-8"), {"did you mean 'tpu7x-8'"});
}

TEST(Slice, ComesFromAFile) {
  const std::filesystem::path folder = TPUSIM_SOURCE_DIR "/configs";
  EXPECT_THAT(ResolveSlice("v5e.json", folder)->topology, ElementsAre(2, 4));
  EXPECT_THAT(ResolveSlice("v5e.json:v5e-128", folder)->wraps, ElementsAre(false, true));
  ExpectError(ResolveSlice("../scenarios/pad.json", folder), {"pad.json", "unknown key"});
}

TEST(Slice, IsAnyNumberOfWholeCubes) {
  for (const auto& [name, topology] : {std::pair<const char*, Ints>{"v4-384", {4, 4, 12}},
                                       {"v5p-640", {4, 4, 20}},
                                       {"v5p-768", {4, 8, 12}},
                                       {"v4-8192", {16, 16, 16}},
                                       {"v5p-4x4x12", {4, 4, 12}},
                                       {"tpu7x-8x4x4", {4, 4, 8}}}) {
    ASSERT_OK_AND_ASSIGN(const Slice slice, ResolveSlice(name));
    EXPECT_THAT(slice.topology, ElementsAreArray(topology)) << name;
    EXPECT_THAT(slice.wraps, Each(true)) << name;
  }
  EXPECT_THAT(ResolveSlice("v6e-8x16")->wraps, ElementsAre(false, true));
  for (const char* name : {"v5p-200", "v5p-4x4x6", "v4-8320", "v5e-3x3", "v5p-0x4x4", "v4-x"}) {
    ExpectError(ResolveSlice(name), {"no slice", name});
  }
}

// Along each axis of the slice, how many chips the first group of the mesh's last axis covers.
Ints LastAxisExtent(const char* name, const Ints& mesh) {
  const Slice slice = *ResolveSlice(name);
  const Ints devices = PlaceMesh(mesh, slice);
  EXPECT_TRUE(std::ranges::is_permutation(devices, Sequence(slice.devices()))) << name;
  Ints extent(slice.topology.size());
  for (int64_t device : IntSpan(devices).first(mesh.back())) {
    for (size_t axis = 0; axis < extent.size(); ++axis) {
      const int64_t place = device / slice.chip.devices / slice.Stride(axis) % slice.topology[axis];
      extent[axis] = std::max(extent[axis], place + 1);
    }
  }
  return extent;
}

TEST(Placement, GivesTheLastAxisWhatJaxGivesIt) {
  EXPECT_THAT(LastAxisExtent("v5p-256", {32, 4}), ElementsAre(4, 1, 1));
  EXPECT_THAT(LastAxisExtent("v5p-256", {8, 16}), ElementsAre(4, 4, 1));
  EXPECT_THAT(LastAxisExtent("v5p-256", {16, 8}), ElementsAre(1, 1, 8));
  EXPECT_THAT(LastAxisExtent("v5e-256", {16, 16}), ElementsAre(16, 1));
  EXPECT_THAT(LastAxisExtent("v5e-16", {2, 8}), ElementsAre(4, 2));
  EXPECT_THAT(LastAxisExtent("v5e-8", {2, 4}), ElementsAre(2, 2));
  EXPECT_THAT(LastAxisExtent("tpu7x-128", {64, 2}), ElementsAre(1, 1, 1));
}

}  // namespace
}  // namespace tpusim
