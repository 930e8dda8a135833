#include "runtime/collectives/rendezvous.h"

#include <bit>

#include "ops/cpu/copy/box_list.h"

namespace tpusim {
namespace {

std::string Disagreement(int64_t core, const Tensor& tensor, int64_t other_core,
                         const Tensor& other) {
  return absl::StrCat("replica ", core, " has ", tensor.shape().ToString(), ", but replica ",
                      other_core, " has ", other.shape().ToString());
}

// Tile `position` of `count` equal ones.
absl::StatusOr<Tensor> TileOf(const Tensor& tensor, int64_t axis, int64_t position, int64_t count,
                              int64_t core, Worker& worker) {
  const int64_t size = tensor.dims()[axis];
  REQUIRE(size % count == 0, "replica ", core, " has ", tensor.shape().ToString(),
          ", and its size ", size, " cannot be split into ", count, " equal parts");
  return Densify(tensor,
                 View::Dense(tensor.dims()).Narrow(axis, position * (size / count), size / count),
                 worker);
}

// The operands must agree in all dimensions but `except`.
absl::Status CheckAgreement(const Tensors& operands, IntSpan cores, int64_t except) {
  for (size_t i = 1; i < operands.size(); ++i) {
    Dims dims = operands[i].dims();
    if (except >= 0) dims[except] = operands[0].dims()[except];
    REQUIRE(dims == operands[0].dims(), Disagreement(cores[0], operands[0], cores[i], operands[i]));
  }
  return absl::OkStatus();
}

// What the core at `position` gets from an all-to-all, a permute or a broadcast.
absl::StatusOr<Tensors> Received(const Collective& collective, const std::vector<Tensors>& brought,
                                 IntSpan cores, int64_t position, Worker& worker) {
  const Instruction& op = *collective.instruction;
  if (op.opcode != Opcode::kAllToAll) {
    const int64_t source = collective.sources[cores[position]];
    if (source >= 0) return brought[collective.grouping->places[source].position];
    const Tensor& own = brought[position][0];
    return Tensors{Filled(own.dims(), Tensor::Scalar(own.type(), 0.0), worker)};
  }
  const Ints& axes = op.attrs().dimensions;
  Tensors tiles;
  for (size_t i = 0; i < brought.size(); ++i) {
    if (axes.empty()) {
      tiles.push_back(brought[i][position]);
      continue;
    }
    ASSIGN_OR_RETURN(Tensor tile, TileOf(brought[i][0], axes.front(), position, std::ssize(cores),
                                         cores[i], worker));
    tiles.push_back(std::move(tile));
  }
  return axes.empty() ? tiles : Tensors{Concatenate(tiles, axes.back(), worker)};
}

}  // namespace

void Rendezvous::Contribute(int64_t core, Tensors operands, Worker& worker) {
  const Grouping::Place place = collective_.grouping->places[core];
  Add({place.group, 0, place.position, std::move(operands)}, worker);
}

void Rendezvous::Add(Part part, Worker& worker) {
  const int64_t size = std::ssize(collective_.grouping->groups[part.group]);
  for (; collective_.combine && int64_t{1} << part.level < size; ++part.level, part.index /= 2) {
    const int64_t sibling_index = part.index ^ 1;
    if (sibling_index << part.level >= size) continue;
    std::unique_lock lock(mutex_);
    auto sibling = parts_.extract(Key(part.group, part.level, sibling_index));
    if (sibling.empty()) {
      parts_.emplace(Key(part.group, part.level, part.index), std::move(part));
      return;
    }
    lock.unlock();
    if (sibling_index < part.index) std::swap(part, sibling.mapped());
    Combine(part, std::move(sibling.mapped()), worker);
  }
  const std::lock_guard lock(mutex_);
  parts_.emplace(Key(part.group, part.level, part.index), std::move(part));
}

void Rendezvous::Combine(Part& left, Part right, Worker& worker) const {
  if (left.mismatch.empty()) left.mismatch = std::move(right.mismatch);
  for (size_t i = 0; i < left.tensors.size() && left.mismatch.empty(); ++i) {
    if (left.tensors[i].dims() == right.tensors[i].dims()) continue;
    const Ints& cores = collective_.grouping->groups[left.group];
    left.mismatch = Disagreement(cores[left.index << left.level], left.tensors[i],
                                 cores[right.index << right.level], right.tensors[i]);
  }
  if (!left.mismatch.empty()) return;
  Pointers inputs = DataOf(left.tensors);
  for (const Tensor& tensor : right.tensors) inputs.push_back(tensor.data());
  Tensors borrowed;  // Inputs that others own too, and that must outlive the sum.
  for (Tensor& total : left.tensors) {
    if (!total.IsSoleOwner())
      borrowed.push_back(std::exchange(total, worker.Allocate(total.shape())));
  }
  collective_.combine->ApplyAll(inputs, left.tensors, worker);
}

std::vector<Rendezvous::Part> Rendezvous::PartsOf(const std::vector<bool>& groups) const {
  std::vector<Part> parts;
  for (const auto& [key, part] : parts_) {
    if (groups[part.group]) parts.push_back(part);
  }
  return parts;
}

Rendezvous::Part Rendezvous::Take(int64_t group, int64_t level, int64_t index) {
  auto node = parts_.extract(Key(group, level, index));
  return node.empty() ? Part() : std::move(node.mapped());
}

absl::StatusOr<std::vector<Tensors>> Rendezvous::Conclude(int64_t group, IntSpan positions,
                                                          Worker& worker) {
  const Instruction& op = *collective_.instruction;
  const Ints& cores = collective_.grouping->groups[group];
  const Ints& axes = op.attrs().dimensions;
  std::vector<Tensors> results;
  if (collective_.combine) {
    Part total = Take(group, static_cast<int64_t>(std::bit_width(cores.size() - 1)), 0);
    REQUIRE(total.mismatch.empty(), total.mismatch);
    if (op.opcode == Opcode::kAllReduce) return std::vector<Tensors>{std::move(total.tensors)};
    for (int64_t position : positions) {
      ASSIGN_OR_RETURN(Tensor tile, TileOf(total.tensors[0], axes[0], position, std::ssize(cores),
                                           cores[0], worker));
      results.push_back({std::move(tile)});
    }
    return results;
  }
  std::vector<Tensors> brought;
  for (int64_t position = 0; position < std::ssize(cores); ++position)
    brought.push_back(Take(group, 0, position).tensors);
  if (!axes.empty()) {
    Tensors operands;
    for (const Tensors& tensors : brought) operands.push_back(tensors[0]);
    RETURN_IF_ERROR(CheckAgreement(operands, cores, axes.back()));
    if (op.opcode == Opcode::kAllGather)
      return std::vector<Tensors>{{Concatenate(operands, axes[0], worker)}};
  }
  std::vector<absl::StatusOr<Tensors>> received(positions.size());
  constexpr int64_t kMinTaskBytes = 64 << 10;
  const int64_t bytes = op.opcode == Opcode::kAllToAll ? op.shape().bytes() : 0;
  worker.ParallelRanges(std::ssize(positions), kMinTaskBytes / (bytes + 1),
                        [&](int64_t first, int64_t count, Worker& helper) {
                          for (int64_t i = first; i < first + count; ++i)
                            received[i] =
                                Received(collective_, brought, cores, positions[i], helper);
                        });
  for (absl::StatusOr<Tensors>& tensors : received) {
    ASSIGN_OR_RETURN(results.emplace_back(), std::move(tensors));
  }
  return results;
}

}  // namespace tpusim
