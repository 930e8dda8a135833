#pragma once

#include <mutex>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "runtime/collectives/collective.h"

namespace tpusim {

// What the cores have brought to one collective.
//
// A reduction follows one fixed binary tree over the positions in a group, and whoever brings the
// second of two siblings adds them. So the bits do not depend on who comes first, and a thread that
// runs neighbouring cores holds only log2(n) partial sums.
class Rendezvous {
 public:
  // What the cores at positions [index << level, (index + 1) << level) of a group come to.
  struct Part {
    int64_t group = 0;
    int64_t level = 0;
    int64_t index = 0;
    Tensors tensors;
    std::string mismatch;  // Why two of them could not be added.
  };

  explicit Rendezvous(const Collective& collective) : collective_(collective) {}

  // From any thread.
  void Contribute(int64_t core, Tensors operands, Worker& worker);
  void Add(Part part, Worker& worker);

  // For other processes: the parts that have found no sibling here.
  std::vector<Part> PartsOf(const std::vector<bool>& groups) const;

  // Once all of a group have contributed: the results for each of `positions`, or one set for all.
  absl::StatusOr<std::vector<Tensors>> Conclude(int64_t group, IntSpan positions, Worker& worker);

 private:
  using Key = std::tuple<int64_t, int64_t, int64_t>;

  void Combine(Part& left, Part right, Worker& worker) const;
  Part Take(int64_t group, int64_t level, int64_t index);

  const Collective& collective_;
  std::mutex mutex_;
  absl::flat_hash_map<Key, Part> parts_;
};

}  // namespace tpusim
