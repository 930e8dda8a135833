// reduce-window, with scans as a special case, and select-and-scatter.
//
// A max-pool of [1, 3, 2, 5] by windows of 2 takes the first element of every window, [1, 2], and
// folds in the second, [3, 5]. So vectors run across windows, whatever their size. The gradient
// folds (value, position) pairs in the same way, and adds its source at the positions, [1, 3].
#include "ops/defs/window.h"

#include "ops/builder/builder.h"
#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/tile_copy.h"
#include "ops/cpu/kernel/kernel_def.h"
#include "ops/cpu/reduce.h"

namespace tpusim {
namespace {

// Windows over a padded copy of the input: where each starts, and its elements from there.
struct Windows {
  Windows(IntSpan input, absl::Span<const WindowDim> window, IntSpan counts) {
    Dims padded;
    for (size_t d = 0; d < input.size(); ++d) {
      padding.push_back(WindowPadding(input[d], window[d]));
      padded.push_back(WindowedSize(input[d], window[d]));
    }
    starts = elements = View::Dense(padded);
    for (int d = 0; d < starts.rank(); ++d) {
      starts.Narrow(d, 0, counts[d], window[d].stride);
      elements.Narrow(d, 0, window[d].size, window[d].dilation);
    }
  }

  Tensor Pad(const Tensor& input, const Tensor& value, Worker& worker) const {
    return PadView(input, View::Dense(input.dims()), padding, value, worker);
  }

  std::vector<PadDim> padding;
  View starts;
  View elements;
};

// Scans the middle dimension of dense [outer, length, inner] in place. `initial` has `inner`
// elements.
void ScanInPlace(const ElementFunction& function, std::byte* data, const Dims& dims, bool backwards,
                 const Tensor& initial, Worker& worker) {
  constexpr int64_t kBatch = 512;
  const auto [outer, length, inner] = std::tuple(dims[0], dims[1], dims[2]);
  const int64_t step = backwards ? -inner : inner;
  const View heads{{1, outer}, {0, length * inner}, backwards ? (length - 1) * inner : 0};
  function.AccumulateAt({data}, heads.AllOffsets(), {initial.data()}, Ints(outer, 0), inner,
                        worker);
  // Going across the rows first leaves no step waiting for the one before.
  const View pairs{
      {length - 1, outer}, {step, length * inner}, backwards ? heads.offset + step : 0};
  std::byte* const next = data + inner * initial.width();
  Ints at;
  for (int64_t done = 0; done < pairs.elements(); done += kBatch) {
    at.resize(std::min(kBatch, pairs.elements() - done));
    pairs.Offsets(done, std::ssize(at), at.data());
    function.AccumulateAt({backwards ? data : next}, at, {backwards ? next : data}, at, inner,
                          worker);
  }
}

// A scan along the last dimension has nothing to fill a vector with, until rows are put side by
// side.
Kernel ScanKernel(const ElementFunction& function, const Dims& dims, Scan scan) {
  constexpr int64_t kLanes = 64;
  const int64_t length = dims[scan.axis];
  const int64_t inner = Product(IntSpan(dims).subspan(scan.axis + 1));
  const int64_t outer = Product(IntSpan(dims).first(scan.axis));
  const bool transposes = inner == 1 && outer >= 8;
  const auto run = [=](const KernelCall& call) {
    const Tensor& result = call.result();
    const int64_t grain = std::max<int64_t>((1 << 15) / (length * inner), transposes ? kLanes : 1);
    const Tensor initial =
        Filled({transposes ? std::min(grain, outer) : inner}, call.operand(1), call.worker);
    call.worker.ParallelRanges(outer, grain, [&](int64_t first, int64_t count, Worker& worker) {
      std::byte* rows = result.element(first * length * inner);
      if (!transposes)
        return ScanInPlace(function, rows, {count, length, inner}, scan.backwards, initial, worker);
      const View across = View::Dense({count, length}).Select({1, 0});
      const Tensor flipped = worker.Allocate({result.type(), across.dims});
      BoxCopy(result.width(), View::Dense(across.dims), across)(flipped.data(), rows);
      ScanInPlace(function, flipped.data(), {1, length, count}, scan.backwards, initial, worker);
      BoxCopy(result.width(), across, View::Dense(across.dims))(rows, flipped.data());
    });
  };
  return Kernel{run, Kernel::Storage::kInPlace};
}

absl::StatusOr<Kernel> PrepareReduceWindow(const Instruction& op) {
  ASSIGN_OR_RETURN(const ElementFunction function, ElementFunction::Compile(*op.called[0]));
  if (const std::optional<Scan> scan = AsScan(op))
    return ScanKernel(function, op.shape().dims, *scan);
  const Windows windows(op.operand_shape(0).dims, op.attrs().window, op.shape().dims);
  return Kernel{[function, windows](const KernelCall& call) {
    const Operands initial = call.operands.subspan(call.results.size());
    Tensors padded;
    for (size_t i = 0; i < initial.size(); ++i) {
      padded.push_back(windows.Pad(*call.operands[i], *initial[i], call.worker));
    }
    FoldOffsets(function, padded, windows.starts, windows.elements.AllOffsets(), initial,
                call.results, call.worker);
  }};
}

// Padded copies of the arrays, and the offsets of a window's elements.
double WindowWorkingBytes(const Instruction& op) {
  if (AsScan(op)) return 0;
  const Dims& dims = op.operand_shape(0).dims;
  double padded = op.opcode == Opcode::kSelectAndScatter ? sizeof(int32_t) : 0;
  for (const Shape& shape : op.shapes) padded += ByteWidth(shape.type);
  double offsets = sizeof(int64_t);
  for (size_t d = 0; d < dims.size(); ++d) {
    padded *= static_cast<double>(WindowedSize(dims[d], op.attrs().window[d]));
    offsets *= static_cast<double>(op.attrs().window[d].size);
  }
  return padded + offsets;
}

// Folds (value, position) pairs to the one that `select` prefers. Padding has the position -1.
absl::StatusOr<ElementFunction> CompileChooser(const Computation& select, bool has_padding) {
  Builder b;
  const Shape element = select.parameters[0].shape();
  const Shape position(DType::kS32, {});
  const Values in{b.Parameter(element), b.Parameter(position), b.Parameter(element),
                  b.Parameter(position)};
  Value keep = b.Inline(select, {in[0], in[2]})[0];
  if (has_padding) {
    const auto is = [&](Direction direction, Value at) {
      return b.Compare(direction, at, b.Scalar(DType::kS32, 0.0));
    };
    keep = b.Op(Opcode::kOr,
                {is(Direction::kLt, in[3]), b.Op(Opcode::kAnd, {is(Direction::kGe, in[1]), keep})});
  }
  ASSIGN_OR_RETURN(const ComputationPtr chooser,
                   b.Finish({b.Select(keep, in[0], in[2]), b.Select(keep, in[1], in[3])}));
  return ElementFunction::Compile(*chooser);
}

// Combines each element of `source` into `result` at its position, unless that is -1.
void ScatterToChosen(const ElementFunction& scatter, const Tensor& source, const int32_t* positions,
                     const Tensor& result, Worker& worker) {
  constexpr int64_t kBatch = 512;
  const Ints from = Sequence(kBatch);
  Ints to(kBatch);
  for (int64_t first = 0, end = source.elements(); first < end;) {
    int64_t count = std::min(kBatch, end - first);
    std::copy_n(positions + first, count, to.begin());
    if (std::reduce(positions + first, positions + first + count, 0, std::bit_or()) < 0)
      count = IndexOf(to, -1);
    scatter.AccumulateAt({result.data()}, IntSpan(to).first(count), {source.element(first)}, from,
                         1, worker);
    for (first += count; first < end && positions[first] < 0;) ++first;
  }
}

absl::StatusOr<Kernel> PrepareSelectAndScatter(const Instruction& op) {
  const Windows windows(op.shape().dims, op.attrs().window, op.operand_shape(1).dims);
  const bool has_padding = std::ranges::count(windows.padding, PadDim{}) < op.shape().rank();
  ASSIGN_OR_RETURN(const ElementFunction choose, CompileChooser(*op.called[0], has_padding));
  ASSIGN_OR_RETURN(const ElementFunction scatter, ElementFunction::Compile(*op.called[1]));
  return Kernel{[=](const KernelCall& call) {
    Worker& worker = call.worker;
    const Tensor& source = call.operand(1);
    const Tensor positions = worker.Allocate(call.operand(0).shape().WithType(DType::kS32));
    std::iota(positions.data<int32_t>(), positions.data<int32_t>() + positions.elements(), 0);
    const Tensors chosen = {worker.Allocate(source.shape()),
                            worker.Allocate(source.shape().WithType(DType::kS32))};
    if (source.elements() > 0) {
      FoldOffsets(choose,
                  {windows.Pad(call.operand(0), call.operand(2), worker),
                   windows.Pad(positions, Tensor::Scalar(DType::kS32, -1.0), worker)},
                  windows.starts, windows.elements.AllOffsets(), {}, chosen, worker);
    }
    Fill(source.width(), positions.elements(), call.result().data(), call.operand(2).data());
    ScatterToChosen(scatter, source, chosen[1].data<int32_t>(), call.result(), worker);
  }};
}

}  // namespace

KernelDefs WindowKernels() {
  return {{Opcode::kReduceWindow, PrepareReduceWindow, WindowWorkingBytes},
          {Opcode::kSelectAndScatter, PrepareSelectAndScatter, WindowWorkingBytes}};
}

}  // namespace tpusim
