// Packs documents into rows. Lengths 3, 4, 2 and 1 in rows of 5 become
//
//   row 0: a a a c c      segment ids 1 1 1 2 2      positions 0 1 2 0 1
//   row 1: b b b b d                  1 1 1 1 2                0 1 2 3 0
#pragma once

#include <vector>

#include "ops/base/ints.h"
#include "ops/base/status.h"

namespace tpusim {

struct Packing {
  struct Place {
    int64_t row = -1;  // An empty document has none.
    int64_t start = 0;
    int32_t segment = 0;  // From 1, in each row.
  };
  std::vector<Place> places;  // By document.
  int64_t rows = 0;
};

// Best fit: each document in turn goes to the end of the fullest row that has room for it. One that
// is longer than a row is an error, never a cut.
absl::StatusOr<Packing> PackDocuments(IntSpan lengths, int64_t row_length);

}  // namespace tpusim
