#include "ops/cpu/copy/interleave.h"

#include <cstring>

#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/vector_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "ops/cpu/copy/interleave.cc"
#include "hwy/foreach_target.h"
// After foreach_target.h, which includes this file once for each target.
#include "hwy/highway.h"

HWY_BEFORE_NAMESPACE();
namespace tpusim {
namespace HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET != HWY_SCALAR
template <int kTerms>
void Shuffle(const Interleaver::Term* terms, const std::byte* const* from, const int64_t* from_step,
             std::byte* to, int64_t to_step, int64_t count) {
  const hn::Full128<uint8_t> d;
  hn::Vec<decltype(d)> shuffles[kTerms];  // NOLINT: plain arrays, unrolled, stay in registers.
  const uint8_t* sources[kTerms];         // NOLINT
  int64_t steps[kTerms];                  // NOLINT
  for (int t = 0; t < kTerms; ++t) {
    shuffles[t] = hn::LoadU(d, terms[t].shuffle.data());
    sources[t] = reinterpret_cast<const uint8_t*>(from[t]);
    steps[t] = from_step[t];
  }
#pragma GCC unroll 8
  for (int64_t i = 0; i < count; ++i) {
    auto bytes = hn::Zero(d);
    for (int t = 0; t < kTerms; ++t)
      bytes |= hn::TableLookupBytesOr0(hn::LoadU(d, sources[t] + i * steps[t]), shuffles[t]);
    hn::StoreU(bytes, d, reinterpret_cast<uint8_t*>(to) + i * to_step);
  }
}
#endif

}  // namespace

// Null where the processor has no byte shuffle.
auto ShuffleOnTarget([[maybe_unused]] size_t terms)
    -> void (*)(const Interleaver::Term*, const std::byte* const*, const int64_t*, std::byte*,
                int64_t, int64_t) {
#if HWY_TARGET == HWY_SCALAR
  return nullptr;
#else
  return std::array{&Shuffle<1>, &Shuffle<2>, &Shuffle<3>, &Shuffle<4>}[terms - 1];
#endif
}

}  // namespace HWY_NAMESPACE
}  // namespace tpusim
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tpusim {

HWY_EXPORT(ShuffleOnTarget);

std::optional<Interleaver> Interleaver::Make(int width, int64_t row_length,
                                             std::vector<Part> parts) {
  const int64_t row_bytes = row_length * width;
  const auto runs_forward = [](const Part& part) {
    return part.from_column >= 0 && part.from_row >= (part.from_column > 0 ? 1 : 0);
  };
  if (!std::ranges::all_of(parts, runs_forward) ||
      HWY_DYNAMIC_DISPATCH(ShuffleOnTarget)(1) == nullptr) {
    return std::nullopt;
  }
  Interleaver made;
  made.width_ = width;
  made.row_length_ = row_length;
  made.parts_ = std::move(parts);
  made.period_ = kVectorBytes / std::gcd(row_bytes, kVectorBytes);
  made.vectors_.resize(made.period_ * row_bytes / kVectorBytes);
  for (size_t part = 0; part < made.parts_.size(); ++part) made.AddTerms(part);
  for (const std::vector<Term>& terms : made.vectors_) {
    if (terms.size() > kMaxTerms) return std::nullopt;
  }
  return made;
}

void Interleaver::AddTerms(size_t part) {
  const Part& own = parts_[part];
  for (int64_t i = 0; i < period_ * own.count; ++i) {
    const int64_t row = i / own.count;
    const int64_t column = i % own.count;
    const int64_t to = (row * row_length_ + own.at + column) * width_;
    const int64_t from = (row * own.from_row + column * own.from_column) * width_;
    std::vector<Term>& terms = vectors_[to / kVectorBytes];
    if (terms.empty() || terms.back().part != part || from < terms.back().offset ||
        from >= terms.back().offset + kVectorBytes) {
      terms.emplace_back(Term{part, from}).shuffle.fill(0x80);
    }
    uint8_t* bytes = &terms.back().shuffle[to % kVectorBytes];
    std::iota(bytes, bytes + width_, from - terms.back().offset);
  }
}

void Interleaver::Write(std::byte* to, absl::Span<const std::byte* const> from,
                        int64_t rows) const {
  // A load must not reach past its source, so the last rows are copied part by part.
  int64_t spare_rows = 0;
  for (const Part& part : parts_) {
    if (part.from_row > 0)
      spare_rows = std::max(spare_rows, CeilDiv(kVectorBytes / width_ - 1, part.from_row));
  }
  const int64_t periods = std::max<int64_t>(rows - spare_rows, 0) / period_;
  for (size_t v = 0; v < vectors_.size() && periods > 0; ++v) {
    const std::vector<Term>& terms = vectors_[v];
    std::array<std::array<std::byte, kVectorBytes>, kMaxTerms> scalars{};
    std::array<const std::byte*, kMaxTerms> sources{};
    std::array<int64_t, kMaxTerms> steps{};
    for (size_t t = 0; t < terms.size(); ++t) {
      sources[t] = from[terms[t].part] + terms[t].offset;
      steps[t] = period_ * parts_[terms[t].part].from_row * width_;
      if (steps[t] > 0) continue;
      std::memcpy(scalars[t].data(), sources[t], width_);
      sources[t] = scalars[t].data();
    }
    const auto shuffle = HWY_DYNAMIC_DISPATCH(ShuffleOnTarget)(terms.size());
    shuffle(terms.data(), sources.data(), steps.data(), to + v * kVectorBytes,
            std::ssize(vectors_) * kVectorBytes, periods);
  }
  const int64_t done = periods * period_;
  for (size_t i = 0; i < parts_.size() && done < rows; ++i) {
    const Part& part = parts_[i];
    CopyTile(width_, {rows - done, part.count, row_length_, 1, part.from_row, part.from_column},
             to + (done * row_length_ + part.at) * width_, from[i] + done * part.from_row * width_);
  }
}

}  // namespace tpusim
#endif
