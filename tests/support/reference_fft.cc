// fft as the sum that defines it.
#include <numbers>

#include "tests/support/reference_ops.h"

namespace tpusim::reference {

Array Fft(const Instruction& op, const Array& x) {
  const Ints& lengths = op.attrs().sizes;
  const FftType kind = op.attrs().fft_type;
  const bool inverse = kind == FftType::kIfft || kind == FftType::kIrfft;
  const size_t first = x.dims.size() - lengths.size();
  Dims dims = x.dims;
  dims.back() = op.shape().dims.back();
  // What half a spectrum leaves out is the conjugate of its mirror image.
  const auto term = [&](Index at) {
    if (x.Holds(at)) return ToComplex(x[at]);
    for (size_t d = 0; d < lengths.size(); ++d)
      at[first + d] = (lengths[d] - at[first + d]) % lengths[d];
    return std::conj(ToComplex(x[at]));
  };
  return Array::Generate(dims, [&](const Index& k) {
    std::complex<double> sum;
    ForEachIndex(lengths, [&](const Index& j) {
      Index at = k;
      double turns = 0;
      for (size_t d = 0; d < lengths.size(); ++d) {
        at[first + d] = j[d];
        turns +=
            static_cast<double>(j[d] * k[first + d] % lengths[d]) / static_cast<double>(lengths[d]);
      }
      sum += term(at) * std::polar(1.0, (inverse ? 2 : -2) * std::numbers::pi * turns);
    });
    return Cast(inverse ? sum / static_cast<double>(Product(lengths)) : sum, op.shape().type);
  });
}

}  // namespace tpusim::reference
