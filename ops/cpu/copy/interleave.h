#pragma once

#include <array>
#include <optional>
#include <vector>

#include "ops/base/ints.h"

namespace tpusim {

// Writes short rows that are made of several parts, such as three channels and a zero. Copying part
// by part would cost a store for every few bytes. Here each vector of the result is stored once, as
// byte shuffles of a few vectors of the sources.
//
// For f32, each 16 bytes [r, g, b, 0] are a shuffle of [r, g, b, r'] that clears the last lane,
// or-ed with a shuffle of the fill value that clears the others.
class Interleaver {
 public:
  static constexpr int kVectorBytes = 16;
  static constexpr int kMaxTerms = 4;

  // Elements [at, at + count) of each row, and their strides in the source.
  struct Part {
    int64_t at, count;
    int64_t from_row, from_column;
  };

  // The parts must make up the row. Empty if a vector would draw on too many others.
  static std::optional<Interleaver> Make(int width, int64_t row_length, std::vector<Part> parts);

  // `from` has the first row's first element of each part.
  void Write(std::byte* to, absl::Span<const std::byte* const> from, int64_t rows) const;

  // What one vector of a part's source adds to a vector of the result.
  struct Term {
    size_t part;
    int64_t offset;
    std::array<uint8_t, kVectorBytes> shuffle;  // The top bit gives 0.
  };

 private:
  void AddTerms(size_t part);

  int width_;
  int64_t row_length_;
  std::vector<Part> parts_;
  int64_t period_;  // After this many rows, a row starts with a vector again.
  std::vector<std::vector<Term>> vectors_;  // Of one period.
};

}  // namespace tpusim
