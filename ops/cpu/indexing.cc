// Kernels that take positions from data: dynamic-slice, dynamic-update-slice, gather and scatter.
//
// A gather is two lists of offsets. Taking rows [2, 0] of a 3 x 4 table copies runs of 4 elements
// from the offsets [8, 0] to [0, 4]. A scatter has the same lists, and combines the other way.
#include "ops/defs/indexing.h"

#include <cstring>

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/cpu/kernel/prefetch.h"
#include "ops/cpu/kernels.h"
#include "ops/cpu/loop/element_function.h"

namespace tpusim {
namespace {

// Where a slice starts, moved so that it lies inside.
int64_t ClampedOffset(const View& whole, IntSpan slice, Operands starts) {
  int64_t offset = 0;
  for (int d = 0; d < whole.rank(); ++d) {
    if (slice[d] == whole.dims[d]) continue;
    offset += std::clamp<int64_t>(ToInt(starts[d]->at(0)), 0, whole.dims[d] - slice[d]) *
              whole.strides[d];
  }
  return offset;
}

absl::StatusOr<Kernel> PrepareDynamicSlice(const Instruction& op) {
  const View whole = View::Dense(op.operand_shape(0).dims);
  const Dims slice = op.shape().dims;
  const BoxCopy copy(ByteWidth(op.shape().type), View::Dense(slice), whole.Cropped(slice));
  return Kernel{[=](const KernelCall& call) {
    copy(call.result().data(),
         call.operand(0).element(ClampedOffset(whole, slice, call.operands.subspan(1))));
  }};
}

absl::StatusOr<Kernel> PrepareDynamicUpdateSlice(const Instruction& op) {
  const View whole = View::Dense(op.shape().dims);
  const Dims slice = op.operand_shape(1).dims;
  const BoxCopy copy(ByteWidth(op.shape().type), whole.Cropped(slice), View::Dense(slice));
  const auto run = [=](const KernelCall& call) {
    copy(call.result().element(ClampedOffset(whole, slice, call.operands.subspan(2))),
         call.operand(1).data());
  };
  return Kernel{run, Kernel::Storage::kInPlace};
}

// Finds where each slice lies in the operand and among the slices.
class SliceLocator {
 public:
  static constexpr int64_t kBatch = 256;

  SliceLocator(const Attributes& attrs, const Shape& operand, const Shape& indices,
               const Shape& slices) {
    const IndexedDims dims(attrs, operand.rank(), indices.rank());
    const View in_operand = View::Dense(operand.dims);
    const View in_indices = View::Dense(indices.dims);
    const View in_slices = View::Dense(slices.dims);
    slice_window = in_slices.Select(attrs.window_dims);
    operand_window = in_operand.Select(dims.operand_windows).Cropped(slice_window.dims);
    index_walk_ = in_indices.Select(dims.index_positions).Merged(2);
    slice_walk_ = in_slices.Select(dims.slice_positions).Merged(2);
    batch_walk_ = in_operand.Select(attrs.operand_batch)
                      .Broadcast(indices.dims, attrs.index_batch)
                      .Select(dims.index_positions)
                      .Merged(2);
    const int64_t next =
        attrs.index_vector_dim < indices.rank() ? in_indices.strides[attrs.index_vector_dim] : 0;
    for (int64_t d : attrs.index_map) {
      const int64_t size = Contains(dims.operand_windows, d)
                               ? slice_window.dims[IndexOf(dims.operand_windows, d)]
                               : 1;
      components_.push_back(
          {std::ssize(components_) * next, operand.dims[d] - size, in_operand.strides[d]});
    }
  }

  int64_t count() const { return index_walk_.elements(); }

  // Whether each slice starts at a multiple of `length`.
  bool IsAlignedTo(int64_t length) const {
    const auto is_aligned = [&](int64_t stride) { return stride % length == 0; };
    return std::ranges::all_of(components_, is_aligned, &Component::stride) &&
           std::ranges::all_of(batch_walk_.strides, is_aligned);
  }

  // For at most kBatch slices. A slice that reaches outside is moved in, or else gets a negative
  // offset. Says whether any did.
  template <bool kClamps>
  bool Locate(const Tensor& indices, int64_t first, int64_t count, int64_t* in_operand,
              int64_t* in_slices) const {
    batch_walk_.Offsets(first, count, in_operand);
    slice_walk_.Offsets(first, count, in_slices);
    bool any_outside = false;
    VisitType(indices.type(), [&]<class T>(T) {
      if constexpr (std::is_integral_v<ArithmeticType<T>> && !std::is_same_v<T, bool>) {
        index_walk_.ForEachTile(
            first, count, [&](int64_t at, int64_t done, int64_t rows, int64_t columns) {
              for (; rows > 0; --rows, at += index_walk_.row_stride(), done += columns) {
                for (const Component& component : components_) {
                  any_outside |= AddStarts<kClamps>(indices.data<T>() + at + component.offset,
                                                    component, columns, in_operand + done);
                }
              }
            });
      }
    });
    return any_outside;
  }

  View operand_window;
  View slice_window;

 private:
  // One entry of an index vector.
  struct Component {
    int64_t offset, last_start, stride;
  };

  // An offset that is outside becomes so negative that later components cannot bring it back.
  template <bool kClamps, class T>
  bool AddStarts(const T* starts, Component component, int64_t count, int64_t* offsets) const {
    const int64_t spacing = index_walk_.column_stride();
    bool any_outside = false;
    for (int64_t i = 0; i < count; ++i) {
      const auto start = static_cast<ArithmeticType<T>>(starts[i * spacing]);
      if (static_cast<uint64_t>(start) <= static_cast<uint64_t>(component.last_start)) [[likely]] {
        offsets[i] += static_cast<int64_t>(start) * component.stride;
      } else if (kClamps) {
        offsets[i] += start > 0 ? component.last_start * component.stride : 0;
      } else {
        offsets[i] = std::numeric_limits<int64_t>::min();
        any_outside = true;
      }
    }
    return any_outside;
  }

  View index_walk_, slice_walk_, batch_walk_;
  std::vector<Component> components_;
};

using Offsets = std::array<int64_t, SliceLocator::kBatch>;

// A window as runs that are contiguous both in the operand and among the slices.
struct Runs {
  explicit Runs(const SliceLocator& locator)
      : in_operand(locator.operand_window), in_slices(locator.slice_window) {
    for (int d = in_operand.rank() - 1; d >= 0; --d) {
      const bool follows = in_operand.strides[d] == length && in_slices.strides[d] == length;
      if (!follows && in_operand.dims[d] != 1) break;
      length *= in_operand.dims[d];
      in_operand.dims[d] = in_slices.dims[d] = 1;
    }
  }

  View in_operand, in_slices;  // Where each starts.
  int64_t length = 1;
};

// The slices of a gather, or one run of each of them.
class SliceCopy {
 public:
  SliceCopy(const SliceLocator& locator, int width)
      : width_(width), window_(width, locator.slice_window, locator.operand_window) {
    constexpr int64_t kMaxListedRuns = 16;
    const Runs runs(locator);
    run_ = runs.length;
    if (runs.in_operand.elements() > kMaxListedRuns) return;
    from_runs_ = runs.in_operand.AllOffsets();
    to_runs_ = runs.in_slices.AllOffsets();
  }

  void operator()(std::byte* result, IntSpan to, const std::byte* operand, IntSpan from) const {
    for (size_t k = 0; k < to_runs_.size(); ++k)
      CopyRuns(result + to_runs_[k] * width_, to, operand + from_runs_[k] * width_, from);
    for (size_t i = 0; i < to.size() && to_runs_.empty(); ++i)
      window_(result + to[i] * width_, operand + from[i] * width_);
  }

 private:
  void CopyRuns(std::byte* result, IntSpan to, const std::byte* operand, IntSpan from) const {
    if (run_ == 1) {
      return VisitWidth(width_, [=]<class T>(T) {
        for (size_t i = 0; i < to.size(); ++i)
          reinterpret_cast<T*>(result)[to[i]] = reinterpret_cast<const T*>(operand)[from[i]];
      });
    }
    for (size_t i = 0; i < to.size(); ++i) {
      PrefetchRunAhead(operand, width_, from, i, run_);
      std::memcpy(result + to[i] * width_, operand + from[i] * width_, run_ * width_);
    }
  }

  int width_;
  BoxCopy window_;
  int64_t run_;
  Ints from_runs_, to_runs_;
};

absl::StatusOr<Kernel> PrepareGather(const Instruction& op) {
  const SliceLocator locator(op.attrs(), op.operand_shape(0), op.operand_shape(1), op.shape());
  const SliceCopy copy(locator, ByteWidth(op.shape().type));
  const int64_t grain = (1 << 16) / (locator.slice_window.elements() + 8);
  return Kernel{[=](const KernelCall& call) {
    call.worker.ParallelRanges(locator.count(), grain, [&](int64_t first, int64_t length, Worker&) {
      Offsets from;  // NOLINT: filled below.
      Offsets to;    // NOLINT
      for (int64_t done = 0; done < length; done += SliceLocator::kBatch) {
        const int64_t count = std::min(SliceLocator::kBatch, length - done);
        locator.Locate<true>(call.operand(1), first + done, count, from.data(), to.data());
        copy(call.result().data(), IntSpan(to).first(count), call.operand(0).data(),
             IntSpan(from).first(count));
      }
    });
  }};
}

// Each thread owns a part of the result and goes through all the updates, so every element gets its
// own in their order.
class ScatterKernel {
 public:
  ScatterKernel(const Instruction& op, ElementFunction combine)
      : arrays_(static_cast<int>(op.shapes.size())),
        combine_(std::move(combine)),
        locator_(op.attrs(), op.shape(), op.operand_shape(arrays_), op.operand_shape(arrays_ + 1)),
        runs_(locator_) {}

  void operator()(const KernelCall& call) const {
    constexpr int64_t kMinSharedRun = 16;
    constexpr int64_t kMinPartUpdates = 1 << 16;
    const int64_t updates = call.operand(arrays_ + 1).elements();
    if (updates == 0) return;
    int64_t parts = 1;
    if (runs_.length >= kMinSharedRun && runs_.in_operand.elements() == 1 &&
        locator_.IsAlignedTo(runs_.length))
      parts = std::clamp<int64_t>(updates / kMinPartUpdates, 1, call.worker.available_threads());
    const int64_t size = call.result().elements();
    call.worker.ParallelRanges(size, CeilDiv(size, parts),
                               [&](int64_t first, int64_t count, Worker& worker) {
                                 ScatterPart(call, first, first + count, worker);
                               });
  }

 private:
  // The slices that start in [low, high).
  void ScatterPart(const KernelCall& call, int64_t low, int64_t high, Worker& worker) const {
    const Ints to_starts = runs_.in_operand.AllOffsets();
    const Ints from_starts = runs_.in_slices.AllOffsets();
    const Pointers totals = DataOf(call.results);
    const Pointers updates = DataOf(call.operands.subspan(arrays_ + 1));
    Offsets to;    // NOLINT: filled below.
    Offsets from;  // NOLINT
    Ints to_list;
    Ints from_list;
    const int64_t batch = std::clamp<int64_t>(4096 / std::ssize(to_starts), 1, std::ssize(to));
    for (int64_t first = 0; first < locator_.count(); first += batch) {
      int64_t count = std::min(batch, locator_.count() - first);
      if (locator_.Locate<false>(call.operand(arrays_), first, count, to.data(), from.data()) ||
          high - low < call.result().elements()) {
        for (int64_t i = 0, all = std::exchange(count, 0); i < all; ++i) {
          to[count] = to[i];
          from[count] = from[i];
          count += static_cast<int64_t>(to[i] >= low) & static_cast<int64_t>(to[i] < high);
        }
      }
      if (to_starts.size() == 1) {
        combine_.AccumulateAt(totals, IntSpan(to).first(count), updates, from, runs_.length,
                              worker);
        continue;
      }
      to_list.clear();
      from_list.clear();
      for (int64_t i = 0; i < count; ++i) {
        for (int64_t start : to_starts) to_list.push_back(to[i] + start);
        for (int64_t start : from_starts) from_list.push_back(from[i] + start);
      }
      combine_.AccumulateAt(totals, to_list, updates, from_list, runs_.length, worker);
    }
  }

  int arrays_;
  ElementFunction combine_;
  SliceLocator locator_;
  Runs runs_;
};

absl::StatusOr<Kernel> PrepareScatter(const Instruction& op) {
  ASSIGN_OR_RETURN(ElementFunction combine, ElementFunction::Compile(*op.called[0]));
  return Kernel{ScatterKernel(op, std::move(combine)), Kernel::Storage::kInPlace};
}

}  // namespace

absl::StatusOr<Kernel> PrepareSliceOfReadOnly(const Instruction& instruction) {
  const View whole = View::Dense(instruction.operand_shape(0).dims);
  const Dims slice = instruction.shape().dims;
  if (!whole.Cropped(slice).IsContiguous()) return Prepare(instruction);
  return Kernel{
      .storage = Kernel::Storage::kAlias,
      .alias_offset = [=](Operands all) { return ClampedOffset(whole, slice, all.subspan(1)); },
      .results = instruction.shapes};
}

KernelDefs IndexingKernels() {
  return {
      {Opcode::kDynamicSlice, PrepareDynamicSlice},
      {Opcode::kDynamicUpdateSlice, PrepareDynamicUpdateSlice},
      {Opcode::kGather, PrepareGather},
      {Opcode::kScatter, PrepareScatter},
  };
}

}  // namespace tpusim
