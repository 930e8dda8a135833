#include "runtime/padder/padder.h"

#include <random>

#include "gmock/gmock.h"
#include "runtime/padder/packing.h"
#include "tests/support/status_matchers.h"

namespace tpusim {
namespace {

TEST(PadPolicy, NeverCutsAndNeverGivesLessThanTwo) {
  const PadPolicy buckets{.kind = PadPolicy::Kind::kBuckets, .buckets = {1, 64}};
  EXPECT_EQ(buckets.PaddedSize(0).value(), 2);
  EXPECT_EQ(buckets.PaddedSize(64).value(), 64);
  ExpectError(buckets.PaddedSize(65), {"65", "64"});
  ExpectError(PadPolicy{.kind = PadPolicy::Kind::kPowerOfTwo}.PaddedSize(kMaxDimension), {"limit"});
}

TEST(PaddingMap, NumbersTheSizesAfterTheArguments) {
  std::vector<Shape> shapes(3, Shape(DType::kF32, {2, 2}));
  shapes[0].bounded_mask = 0b10;
  shapes[2].bounded_mask = 0b11;
  EXPECT_EQ(PaddingMapOf(shapes), (std::vector<PaddingMapEntry>{{0, 1, 3}, {2, 0, 4}, {2, 1, 5}}));
}

TEST(PadRegion, KeepsExactlyTheRealElements) {
  std::mt19937 random(1);
  const auto below = [&](int64_t limit) { return static_cast<int64_t>(random() % limit); };
  Worker worker;
  const Tensor data(Shape(DType::kS32, {4, 4, 4}));
  std::iota(data.data<int32_t>(), data.data<int32_t>() + data.elements(), 0);
  for (int trial = 0; trial < 300; ++trial) {
    RealRegion region{.dims = {below(5), below(5), below(5)}};
    const int ragged = static_cast<int>(below(3));  // 0 for none.
    Ints lengths(region.dims[0]);
    for (int64_t& length : lengths) length = below(region.dims[ragged] + 1);
    if (ragged > 0) region.per_row.push_back({ragged, lengths});
    region.left = static_cast<uint32_t>(below(4) * 2);
    const Dims dims = {region.dims[0] + below(3), region.dims[1] + below(3),
                       region.dims[2] + below(3)};
    const Tensor padded = PadRegion(data, View::Dense(data.dims()), region, dims,
                                    Tensor::Scalar(DType::kS32, int64_t{-1}), worker);
    ASSERT_EQ(padded.dims(), dims);
    int64_t real = 0;
    for (int64_t at = 0; at < padded.elements(); ++at) {
      Ints i = {at / dims[2] / dims[1], at / dims[2] % dims[1], at % dims[2]};
      bool inside = i[0] < region.dims[0];
      for (int d = 1; d < 3 && inside; ++d) {
        const int64_t length = d == ragged ? lengths[i[0]] : region.dims[d];
        if ((region.left >> d & 1) != 0) i[d] -= dims[d] - length;
        inside = i[d] >= 0 && i[d] < length;
      }
      real += inside;
      ASSERT_EQ(padded.data<int32_t>()[at], inside ? i[0] * 16 + i[1] * 4 + i[2] : -1) << trial;
    }
    EXPECT_EQ(region.elements(), real);
  }
}

TEST(PackDocuments, PutsEachInTheFullestRowWithRoom) {
  const Packing packing = PackDocuments({3, 4, 0, 1, 2, 5}, 5).value();
  std::vector<Ints> places;
  for (const Packing::Place& place : packing.places)
    places.push_back({place.row, place.start, place.segment});
  EXPECT_EQ(places,
            (std::vector<Ints>{{0, 0, 1}, {1, 0, 1}, {-1, 0, 0}, {1, 4, 2}, {0, 3, 2}, {2, 0, 1}}));
  EXPECT_EQ(packing.rows, 3);
  EXPECT_FALSE(PackDocuments({6}, 5).ok());
}

}  // namespace
}  // namespace tpusim
