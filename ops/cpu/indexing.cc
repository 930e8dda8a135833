// Kernels that take positions from data: dynamic-slice, dynamic-update-slice, gather and scatter.
//
// A gather is two lists of offsets. Taking rows [2, 0] of a 3 x 4 table copies runs of 4 elements
// from the offsets [8, 0] to [0, 4]. A scatter has the same lists, and combines the other way.
#include "ops/defs/indexing.h"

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
  static constexpr int64_t kOutside = -1;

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

  // For at most kBatch slices. A slice that reaches outside is moved in, or else marked kOutside.
  void Locate(const Tensor& indices, int64_t first, int64_t count, bool clamp, int64_t* in_operand,
              int64_t* in_slices) const {
    std::array<int64_t, kBatch> in_indices;  // NOLINT: filled on the next line.
    index_walk_.Offsets(first, count, in_indices.data());
    batch_walk_.Offsets(first, count, in_operand);
    slice_walk_.Offsets(first, count, in_slices);
    VisitType(indices.type(), [&]<class T>(T) {
      if constexpr (std::is_integral_v<ArithmeticType<T>> && !std::is_same_v<T, bool>) {
        for (const auto [offset, last, stride] : components_) {
          const T* starts = indices.data<T>() + offset;
          for (int64_t i = 0; i < count; ++i) {
            const auto start = static_cast<ArithmeticType<T>>(starts[in_indices[i]]);
            const int64_t moved =
                std::cmp_greater(start, last) ? last : std::max<int64_t>(start, 0);
            const bool kept = in_operand[i] != kOutside && (clamp || std::cmp_equal(start, moved));
            in_operand[i] = kept ? in_operand[i] + moved * stride : kOutside;
          }
        }
      }
    });
  }

  View operand_window;
  View slice_window;

 private:
  // One entry of an index vector.
  struct Component {
    int64_t offset, last_start, stride;
  };

  View index_walk_, slice_walk_, batch_walk_;
  std::vector<Component> components_;
};

absl::StatusOr<Kernel> PrepareGather(const Instruction& op) {
  const SliceLocator locator(op.attrs(), op.operand_shape(0), op.operand_shape(1), op.shape());
  const int width = ByteWidth(op.shape().type);
  const BoxCopy copy(width, locator.slice_window, locator.operand_window);
  const int64_t window = locator.slice_window.elements();
  const int64_t run = locator.operand_window.IsContiguous() ? window : 1;
  return Kernel{[=](const KernelCall& call) {
    const std::byte* operand = call.operand(0).data();
    std::byte* result = call.result().data();
    call.worker.ParallelRanges(
        locator.count(), (1 << 16) / (window + 8), [&](int64_t first, int64_t length, Worker&) {
          std::array<int64_t, SliceLocator::kBatch> from{};
          std::array<int64_t, SliceLocator::kBatch> to{};
          for (int64_t done = 0; done < length; done += SliceLocator::kBatch) {
            const int64_t count = std::min(SliceLocator::kBatch, length - done);
            locator.Locate(call.operand(1), first + done, count, /*clamp=*/true, from.data(),
                           to.data());
            if (window > 1) {
              for (int64_t i = 0; i < count; ++i) {
                PrefetchRunAhead(operand, width, IntSpan(from).first(count), i, run);
                copy(result + to[i] * width, operand + from[i] * width);
              }
              continue;
            }
            VisitWidth(width, [&]<class T>(T) {
              for (int64_t i = 0; i < count; ++i) {
                reinterpret_cast<T*>(result)[to[i]] = reinterpret_cast<const T*>(operand)[from[i]];
              }
            });
          }
        });
  }};
}

absl::StatusOr<Kernel> PrepareScatter(const Instruction& op) {
  const int arrays = static_cast<int>(op.shapes.size());
  ASSIGN_OR_RETURN(const ElementFunction combine, ElementFunction::Compile(*op.called[0]));
  const SliceLocator locator(op.attrs(), op.shape(), op.operand_shape(arrays),
                             op.operand_shape(arrays + 1));
  // Cut a window into runs that are contiguous on both sides.
  View to_runs = locator.operand_window;
  View from_runs = locator.slice_window;
  int64_t run = 1;
  for (int d = to_runs.rank() - 1;
       d >= 0 &&
       (to_runs.dims[d] == 1 || (to_runs.strides[d] == run && from_runs.strides[d] == run));
       --d) {
    run *= to_runs.dims[d];
    to_runs.dims[d] = from_runs.dims[d] = 1;
  }
  const auto scatter = [=](const KernelCall& call) {
    if (call.operand(arrays + 1).elements() == 0) return;
    const Ints to_starts = to_runs.AllOffsets();
    const Ints from_starts = from_runs.AllOffsets();
    const Pointers totals = DataOf(call.results);
    const Pointers updates = DataOf(call.operands.subspan(arrays + 1));
    std::array<int64_t, SliceLocator::kBatch> in_operand{};
    std::array<int64_t, SliceLocator::kBatch> in_slices{};
    Ints to_list;
    Ints from_list;
    const int64_t batch =
        std::clamp<int64_t>(4096 / std::ssize(to_starts), 1, SliceLocator::kBatch);
    for (int64_t first = 0; first < locator.count(); first += batch) {
      const int64_t count = std::min(batch, locator.count() - first);
      locator.Locate(call.operand(arrays), first, count, /*clamp=*/false, in_operand.data(),
                     in_slices.data());
      IntSpan to = IntSpan(in_operand).first(count);
      IntSpan from = in_slices;
      if (to_starts.size() > 1 || Contains(to, SliceLocator::kOutside)) {
        to_list.clear();
        from_list.clear();
        for (int64_t i = 0; i < count; ++i) {
          for (size_t k = 0; k < to_starts.size() && to[i] != SliceLocator::kOutside; ++k) {
            to_list.push_back(to[i] + to_starts[k]);
            from_list.push_back(from[i] + from_starts[k]);
          }
        }
        to = to_list;
        from = from_list;
      }
      combine.AccumulateAt(totals, to, updates, from, run, call.worker);
    }
  };
  return Kernel{scatter, Kernel::Storage::kInPlace};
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
