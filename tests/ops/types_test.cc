// The table of types, and the types of fewer than 16 bits.
#include <cmath>

#include "tests/support/run_program.h"

namespace tpusim {
namespace {

TEST(Types, HaveThePublishedRanges) {
  using enum DType;
  for (const auto& [type, max] :
       std::initializer_list<std::pair<DType, double>>{{kS4, 7},
                                                       {kU4, 15},
                                                       {kF4E2M1FN, 6},
                                                       {kF8E3M4, 15.5},
                                                       {kF8E4M3, 240},
                                                       {kF8E4M3FN, 448},
                                                       {kF8E4M3FNUZ, 240},
                                                       {kF8E4M3B11FNUZ, 30},
                                                       {kF8E5M2, 57344},
                                                       {kF8E5M2FNUZ, 57344},
                                                       {kF8E8M0FNU, 0x1p127},
                                                       {kF16, 65504}}) {
    EXPECT_EQ(InfoOf(type).max, max) << TypeName(type);
  }
  for (DType type : kAllTypes) {
    EXPECT_EQ(ParseType(TypeName(type)).value(), type);
    EXPECT_EQ(ParseType(NumpyTypeName(type)).value(), type);
  }
}

// The conversion starts from f64, where the neighbours of a tie are too near for f32 to tell apart.
TEST(Types, EverySmallFloatRoundsToNearestAndTiesToEven) {
  for (DType type : kAllTypes) {
    if (!IsFloat(type) || BitWidth(type) > 8) continue;
    std::vector<Number> in;
    std::vector<Number> want;
    const auto value = [&](uint8_t code) { return ToDouble(LoadNumber(type, &code)); };
    for (uint8_t code = 1; value(code) < InfoOf(type).max; ++code) {
      const double low = value(code);
      const double high = value(code + 1);
      const double tie = (low + high) / 2;
      // With no mantissa, the last bit is the leading 1.
      const bool is_even = code % 2 == 0 && InfoOf(type).mantissa_bits > 0;
      in.insert(in.end(), {low, std::nextafter(tie, 0.0), tie, std::nextafter(tie, HUGE_VAL)});
      want.insert(want.end(), {low, low, is_even ? low : high, high});
    }
    const Tensor wide = Tensor::FromNumbers({DType::kF64, {std::ssize(in)}}, in).value();
    const Tensor rounded = Tensor::FromNumbers(wide.shape().WithType(type), want).value();
    EXPECT_EQ(RunOp(rounded.shape().ToString() + " convert(a)", {ValuesText({{{wide}}})}),
              ValuesText({{{rounded}}}));
    EXPECT_EQ(wide.ConvertChecked(type).value(), rounded) << TypeName(type);
  }
}

TEST(Types, EachFloatOverflowsInItsOwnWay) {
  const std::vector<std::string> in{"f32[5] {1e6, -inf, nan, -0, -1}"};
  EXPECT_EQ(RunOp("f8e5m2[5] convert(a)", in), "f8e5m2[5] {inf, -inf, nan, -0, -1}");
  EXPECT_EQ(RunOp("f8e4m3fn[5] convert(a)", in), "f8e4m3fn[5] {nan, nan, nan, -0, -1}");
  EXPECT_EQ(RunOp("f8e4m3fnuz[5] convert(a)", in), "f8e4m3fnuz[5] {nan, nan, nan, 0, -1}");
  EXPECT_EQ(RunOp("f4e2m1fn[5] convert(a)", in), "f4e2m1fn[5] {6, -6, -0, -0, -1}");
  EXPECT_EQ(RunOp("f8e8m0fnu[5] convert(a)", in), "f8e8m0fnu[5] {1048576, nan, nan, nan, nan}");
}

TEST(Types, AnInputThatDoesNotFitIsRefused) {
  using enum DType;
  for (const auto& [type, number] :
       std::initializer_list<std::pair<DType, Number>>{{kS4, 8.0},
                                                       {kU4, -1.0},
                                                       {kF4E2M1FN, 7.0},
                                                       {kF4E2M1FN, NAN},
                                                       {kF8E4M3FN, 465.0},
                                                       {kF8E4M3FN, HUGE_VAL},
                                                       {kF8E8M0FNU, -1.0},
                                                       {kC64, 1e39},
                                                       {kF32, std::complex(1.0, 1.0)}}) {
    ExpectError(Tensor::FromNumbers({type, {}}, {number}), {"cannot hold"});
  }
}

TEST(Types, FourBitIntegersWrapAndSaturateAsWiderOnesDo) {
  const std::vector<std::string> in{"s4[3] {7, -8, -1}", "s4[3] {1, 1, 2}"};
  EXPECT_EQ(RunOp("s4[3] add(a, b)", in), "s4[3] {-8, -7, 1}");
  EXPECT_EQ(RunOp("s4[3] shift-right-logical(a, b)", in), "s4[3] {3, 4, 3}");
  EXPECT_EQ(RunOp("u4[3] convert(a)", in), "u4[3] {7, 8, 15}");
  EXPECT_EQ(RunOp("s4[2] convert(a)", {"f32[2] {100, -100}"}), "s4[2] {7, -8}");
}

TEST(Types, BitcastsPackTheFirstElementIntoTheLowBits) {
  EXPECT_EQ(RunOp("s4[1,2] bitcast-convert(a)", {"u8[1] {241}"}), "s4[1,2] {{1, -1}}");
  EXPECT_EQ(RunOp("u16[] bitcast-convert(a)", {"s4[4] {1, -1, 0, 2}"}), "u16[] 8433");
  EXPECT_EQ(RunOp("f4e2m1fn[2] bitcast-convert(a)", {"s4[2] {1, -1}"}), "f4e2m1fn[2] {0.5, -6}");
}

TEST(Types, AComplexNumberReadsBackFromItsText) {
  for (const char* text : {"1.5-2j", "-1e-05+1e+20j", "inf-infj", "0+nanj"})
    EXPECT_EQ(NumberText(ParseNumber(text).value(), DType::kC128), text);
  EXPECT_EQ(NumberText(ParseNumber("(2j)").value()), "0+2j");
  for (const char* text : {"j", "1+j", "1+-2j", "1 2j", "(1+2j", "1+2jj"})
    EXPECT_FALSE(ParseNumber(text)) << text;
}

}  // namespace
}  // namespace tpusim
