#include "runtime/padder/packing.h"

#include <set>

namespace tpusim {

absl::StatusOr<Packing> PackDocuments(IntSpan lengths, int64_t row_length) {
  Packing packing;
  std::set<std::pair<int64_t, int64_t>> rooms;  // Of each row that is not full: (room, row).
  std::vector<int32_t> documents;               // By row.
  for (int64_t length : lengths) {
    REQUIRE(length <= row_length, "document ", packing.places.size(), " has length ", length,
            ", above the row's ", row_length);
    Packing::Place& place = packing.places.emplace_back();
    if (length == 0) continue;
    auto fullest = rooms.lower_bound({length, 0});
    if (fullest == rooms.end()) {
      fullest = rooms.emplace(row_length, packing.rows++).first;
      documents.push_back(0);
    }
    const auto [room, row] = rooms.extract(fullest).value();
    place = {row, row_length - room, ++documents[row]};
    if (room > length) rooms.emplace(room - length, row);
  }
  return packing;
}

}  // namespace tpusim
