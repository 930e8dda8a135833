// Ops that take positions from data: dynamic-slice, dynamic-update-slice, gather and scatter.
#include "ops/base/text.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/prefetch.h"
#include "ops/cpu/loop/element_function.h"
#include "ops/defs/op_table.h"

namespace tpusim {
namespace {

absl::Status CheckStarts(const Inference& in, int first) {
  REQUIRE(in.operand_count() >= first && in.operand_count() == first + in.operand(0).rank(),
          "needs a start for each dimension");
  for (int i = first; i < in.operand_count(); ++i) {
    REQUIRE(in.operand(i).rank() == 0 && IsInteger(in.operand(i).type),
            "the starts must be integer scalars");
  }
  return absl::OkStatus();
}

absl::Status CheckFits(int64_t slice, const Extent& whole) {
  REQUIRE(slice >= 0 && (whole.bounded || slice <= whole.size), "a slice of ", slice,
          " does not fit in the size ", whole.size);
  return absl::OkStatus();
}

// A slice as long as the bound means the whole dimension, so it takes the real size.
Extent SliceExtent(const Inference& in, int64_t dim, int64_t result_dim) {
  const Extent whole = in.extent(0, dim);
  const int64_t size = in.attrs.sizes[dim];
  const bool takes_all =
      in.real_sizes() ? in.op.shape().bounded(result_dim) : whole.bounded && size >= whole.size;
  return takes_all ? whole : Extent{size};
}

absl::Status InferDynamicSlice(Inference& in) {
  RETURN_IF_ERROR(CheckStarts(in, 1));
  REQUIRE(std::ssize(in.attrs.sizes) == in.operand(0).rank(), "needs a size for each dimension");
  Extents result;
  for (int d = 0; d < in.operand(0).rank(); ++d) {
    result.push_back(SliceExtent(in, d, d));
    RETURN_IF_ERROR(CheckFits(result[d].size, in.extent(0, d)));
  }
  return in.Result(in.operand(0).type, result);
}

absl::Status InferDynamicUpdateSlice(Inference& in) {
  RETURN_IF_ERROR(CheckStarts(in, 2));
  REQUIRE(in.operand(1).type == in.operand(0).type && in.operand(1).rank() == in.operand(0).rank(),
          "the update must have the operand's type and rank");
  for (int d = 0; d < in.operand(0).rank(); ++d) {
    const Extent update = in.extent(1, d);
    const Extent whole = in.extent(0, d);
    if (whole.bounded && update.size == whole.size) RETURN_IF_ERROR(in.Tie(update, whole).status());
    if (!update.bounded) RETURN_IF_ERROR(CheckFits(update.size, whole));
  }
  return in.Result(in.operand(0).type, in.extents(0));
}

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
  const auto start = [=](Operands all) { return ClampedOffset(whole, slice, all.subspan(1)); };
  if (op.attrs().may_alias && whole.Cropped(slice).IsContiguous())
    return Kernel{.storage = Kernel::Storage::kAlias, .alias_offset = start};
  const BoxCopy copy(ByteWidth(op.shape().type), View::Dense(slice), whole.Cropped(slice));
  return Kernel{[=](const KernelCall& call) {
    copy(call.result().data(), call.operand(0).element(start(call.operands)));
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

// Gather and scatter relate three arrays: the operand, the indices, and the slices, which are a
// gather's result or a scatter's updates. The slices have the indices' dimensions ("positions") and
// the operand's that are neither collapsed nor batched ("windows").
struct IndexedDims {
  IndexedDims(const Attributes& attrs, int operand_rank, int index_rank)
      : index_positions(Complement(index_rank, {attrs.index_vector_dim})),
        operand_windows(
            Complement(operand_rank, Join({attrs.collapsed_dims, attrs.operand_batch}))),
        slice_rank(static_cast<int>(index_positions.size() + operand_windows.size())),
        slice_positions(Complement(slice_rank, attrs.window_dims)) {}

  Ints index_positions;
  Ints operand_windows;
  int slice_rank;
  Ints slice_positions;
};

absl::StatusOr<IndexedDims> CheckIndexing(Inference& in, int indices) {
  const Attributes& attrs = in.attrs;
  const int rank = in.operand(0).rank();
  const Shape& index = in.operand(indices);
  REQUIRE(IsInteger(index.type), "the indices must be integers");
  REQUIRE(attrs.index_vector_dim >= 0 && attrs.index_vector_dim <= index.rank(),
          "index_vector_dim is out of range");
  const bool has_vector = attrs.index_vector_dim < index.rank();
  RETURN_IF_ERROR(in.Tie(has_vector ? in.extent(indices, attrs.index_vector_dim) : Extent{1},
                         {std::ssize(attrs.index_map)})
                      .status());
  RETURN_IF_ERROR(in.CheckDims("collapsed and batching dimensions",
                               Join({attrs.collapsed_dims, attrs.operand_batch}), rank));
  RETURN_IF_ERROR(in.CheckDims("indexed and batching dimensions",
                               Join({attrs.index_map, attrs.operand_batch}), rank));
  RETURN_IF_ERROR(
      in.CheckDims("the indices' batching dimensions", attrs.index_batch, index.rank()));
  REQUIRE(attrs.index_batch.size() == attrs.operand_batch.size() &&
              !Contains(attrs.index_batch, attrs.index_vector_dim),
          "the batching dimensions do not pair up");
  for (size_t i = 0; i < attrs.index_batch.size(); ++i) {
    RETURN_IF_ERROR(
        in.Tie(in.extent(0, attrs.operand_batch[i]), in.extent(indices, attrs.index_batch[i]))
            .status());
  }
  const IndexedDims dims(attrs, rank, index.rank());
  REQUIRE(dims.slice_rank <= kMaxRank && attrs.window_dims.size() == dims.operand_windows.size(),
          "the window dimensions ", ListText(attrs.window_dims), " do not suit the operand");
  RETURN_IF_ERROR(in.CheckDims("the window dimensions", attrs.window_dims, dims.slice_rank));
  return dims;
}

absl::Status InferGather(Inference& in) {
  ASSIGN_OR_RETURN(const IndexedDims dims, CheckIndexing(in, 1));
  REQUIRE(std::ssize(in.attrs.sizes) == in.operand(0).rank(),
          "needs a slice size for each dimension");
  Extents result(dims.slice_rank);
  for (size_t i = 0; i < dims.slice_positions.size(); ++i) {
    result[dims.slice_positions[i]] = in.extent(1, dims.index_positions[i]);
  }
  for (size_t i = 0; i < dims.operand_windows.size(); ++i) {
    Extent& window = result[in.attrs.window_dims[i]];
    window = SliceExtent(in, dims.operand_windows[i], in.attrs.window_dims[i]);
    RETURN_IF_ERROR(CheckFits(window.size, in.extent(0, dims.operand_windows[i])));
  }
  RETURN_IF_ERROR(in.Result(in.operand(0).type, result));
  if (in.shapes[0].is_static() && in.shapes[0].elements() > 0) {
    for (int64_t d : in.attrs.collapsed_dims) RETURN_IF_ERROR(CheckFits(1, in.extent(0, d)));
  }
  return absl::OkStatus();
}

absl::Status InferScatter(Inference& in) {
  const int count = in.operand_count() / 2;
  REQUIRE(count > 0 && in.operand_count() == 2 * count + 1,
          "needs arrays, indices, and updates for each array");
  ASSIGN_OR_RETURN(const Extents result, in.TieOperands(0, count));
  ASSIGN_OR_RETURN(const Extents updates, in.TieOperands(count + 1, count));
  ASSIGN_OR_RETURN(const IndexedDims dims, CheckIndexing(in, count));
  RETURN_IF_ERROR(in.CheckCombiner(count));
  REQUIRE(std::ssize(updates) == dims.slice_rank, "the updates must have rank ", dims.slice_rank);
  for (size_t i = 0; i < dims.slice_positions.size(); ++i) {
    RETURN_IF_ERROR(
        in.Tie(updates[dims.slice_positions[i]], in.extent(count, dims.index_positions[i]))
            .status());
  }
  for (size_t i = 0; i < dims.operand_windows.size(); ++i) {
    const Extent& window = updates[in.attrs.window_dims[i]];
    const Extent& whole = result[dims.operand_windows[i]];
    if (whole.bounded && window.size == whole.size) RETURN_IF_ERROR(in.Tie(window, whole).status());
    if (!window.bounded) RETURN_IF_ERROR(CheckFits(window.size, whole));
  }
  for (int i = 0; i < count; ++i) {
    REQUIRE(in.operand(count + 1 + i).type == in.operand(i).type,
            "updates must have their array's type");
    RETURN_IF_ERROR(in.Result(in.operand(i).type, result));
  }
  return absl::OkStatus();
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
      if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
        for (const auto [offset, last, stride] : components_) {
          const T* starts = indices.data<T>() + offset;
          for (int64_t i = 0; i < count; ++i) {
            const T start = starts[in_indices[i]];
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

double ScatterFlops(const Instruction& op) {
  return static_cast<double>(op.operands.back().shape().elements());
}

}  // namespace

OpDefs IndexingOps() {
  return {
      {Opcode::kDynamicSlice, InferDynamicSlice, PrepareDynamicSlice},
      {Opcode::kDynamicUpdateSlice, InferDynamicUpdateSlice, PrepareDynamicUpdateSlice},
      {Opcode::kGather, InferGather, PrepareGather},
      {Opcode::kScatter, InferScatter, PrepareScatter, ScatterFlops},
  };
}

}  // namespace tpusim
