// fft, over the last dimensions of its operand. `Attributes::sizes` holds their lengths.
#include <cmath>

#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

// The spectrum of n real numbers is symmetric, so only its first half is stored.
int64_t HalfSpectrum(int64_t length) { return length == 0 ? 0 : length / 2 + 1; }

absl::Status InferFft(Inference& in) {
  const Ints& lengths = in.attrs.sizes;
  const FftType kind = in.attrs.fft_type;
  const DType type = in.operand(0).type;
  Extents result = in.extents(0);
  REQUIRE(!lengths.empty() && lengths.size() <= result.size(), "fft_length must list from 1 to ",
          result.size(), " sizes");
  REQUIRE(kind == FftType::kRfft ? type == DType::kF32 || type == DType::kF64 : IsComplex(type),
          "takes ", kind == FftType::kRfft ? "f32 or f64" : "c64 or c128", ", not ",
          TypeName(type));
  for (size_t i = 0; i < lengths.size(); ++i) {
    const int64_t length = lengths[i];
    REQUIRE(length >= 0 && length <= kMaxDimension, "fft_length cannot be ", length);
    const int64_t spectrum = i + 1 == lengths.size() ? HalfSpectrum(length) : length;
    Extent& extent = result[result.size() - lengths.size() + i];
    RETURN_IF_ERROR(in.Tie(extent, {kind == FftType::kIrfft ? spectrum : length}).status());
    extent = {kind == FftType::kRfft ? spectrum : length};
  }
  return in.Result(kind == FftType::kIrfft ? PartType(type) : ComplexType(type), result);
}

DimMap FftDims(Value result) {
  const Ints batch = Sequence(result.rank() - std::ssize(result->attrs().sizes));
  return DimMap().Link(0, batch, batch);
}

// The usual count of 5 n log2(n) for each transform.
Cost FftCost(const Instruction& op) {
  const auto elements =
      static_cast<double>(std::max(op.shape().elements(), op.operand_shape(0).elements()));
  return {5 * elements * std::log2(std::max(static_cast<double>(Product(op.attrs().sizes)), 1.0))};
}

}  // namespace

OpDefs FftOps() {
  return {{Opcode::kFft, InferFft, FftDims, FftCost, FusionRole::kAlone, "fft_type fft_length"}};
}

}  // namespace tpusim
