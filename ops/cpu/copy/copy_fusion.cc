// The fused kernel that writes a whole tree of pads and concatenates once.
//
// A mirror pad of x = [a, b, c, d] is concatenate(reverse(slice(x, 1:3)), x). Run op by op, that
// copies b and c three times. Here it is two boxes, both read straight from x: [c, b] with a stride
// of -1, and then x itself.
#include "ops/cpu/copy/copy_fusion.h"

#include "ops/cpu/copy/box_list.h"
#include "ops/cpu/copy/views.h"

namespace tpusim {
namespace {

// One dimension of the part of a value that a box of the result shows: the value's indices
// first, first + step, ... land at `corner`, corner + 1, ... of the result's dimension `lands_in`.
struct Range {
  int64_t first, step, count;
  int64_t lands_in, corner;

  // The part within [low, high), counted from `low`.
  Range Within(int64_t low, int64_t high) const {
    const int64_t near = step > 0 ? low : high - 1;
    const int64_t far = step > 0 ? high - 1 : low;
    const int64_t begin = std::max<int64_t>(CeilDiv(near - first, step), 0);
    const int64_t end = high > low ? std::min(FloorDiv(far - first, step) + 1, count) : 0;
    return {first + begin * step - low, step, std::max<int64_t>(end - begin, 0), lands_in,
            corner + begin};
  }
};

using Region = absl::InlinedVector<Range, 6>;

// Walks from the root towards the leaves with the region that is wanted of each value.
class BoxCollector {
 public:
  explicit BoxCollector(const Computation& fused) : boxes(fused.root().shape()), fused_(fused) {
    const Instruction& root = fused.root();
    if (root.opcode == Opcode::kPad && IsLeaf(root.operands[0])) {
      const View view = AddInput(root.operands[0]);
      boxes.AddPadded(view, root.attrs().padding, AddInput(root.operands[1]).offset);
      return;
    }
    Region whole;
    for (int d = 0; d < root.shape().rank(); ++d)
      whole.push_back({0, 1, root.shape().dims[d], d, 0});
    Collect(fused.results[0], whole);
  }

  BoxList boxes;
  std::vector<FusedInput> inputs;

 private:
  static bool IsLeaf(Value value) {
    while (value->op_class() == OpClass::kView) value = value->operands[0];
    return value->operands.empty();
  }

  View AddInput(Value value) {
    ResolvedView resolved = ResolveView(value);
    inputs.emplace_back(fused_, resolved.source);
    return std::move(resolved.view);
  }

  // `value` is a leaf with the region's rank, or a scalar.
  void AddBox(Value value, const Region& region) {
    if (std::ranges::count(region, 0, &Range::count) > 0) return;
    View view = AddInput(value);
    view.dims.resize(region.size());
    view.strides.resize(region.size(), 0);
    Dims order(region.size());
    Dims corner(region.size());
    for (int d = 0; d < view.rank(); ++d) {
      view.Narrow(d, region[d].first, region[d].count, region[d].step);
      order[region[d].lands_in] = d;
      corner[region[d].lands_in] = region[d].corner;
    }
    boxes.Add(static_cast<int>(inputs.size()) - 1, view.Select(order), corner);
  }

  void Collect(Value value, Region region) {
    if (std::ranges::count(region, 0, &Range::count) > 0) return;
    if (IsLeaf(value)) return AddBox(value, region);
    const Attributes& attrs = value->attrs();
    const Value operand = value->operands[0];
    const Region outer = region;
    switch (value->opcode) {
      case Opcode::kConcatenate:
        return CollectParts(*value.instruction, region);
      case Opcode::kPad: {
        const auto part = [&](IntSpan corner, IntSpan dims) {
          for (int d = 0; d < value.rank(); ++d)
            region[d] = outer[d].Within(corner[d], corner[d] + dims[d]);
          return region;
        };
        Dims corner;
        for (const PadDim& pad : attrs.padding) corner.push_back(pad.low);
        ForEachBoxAround(value.dims(), corner, operand.dims(), [&](IntSpan at, IntSpan dims) {
          AddBox(value->operands[1], part(at, dims));
        });
        return Collect(operand, part(corner, operand.dims()));
      }
      case Opcode::kSlice:
        for (int d = 0; d < value.rank(); ++d) {
          region[d].first = attrs.slice[d].start + outer[d].first * attrs.slice[d].stride;
          if (region[d].count > 1) region[d].step *= attrs.slice[d].stride;
        }
        break;
      case Opcode::kReverse:
        for (int64_t d : attrs.dimensions) {
          region[d].first = value.dims()[d] - 1 - outer[d].first;
          region[d].step = -outer[d].step;
        }
        break;
      default:
        for (int d = 0; d < value.rank(); ++d) region[attrs.dimensions[d]] = outer[d];
    }
    Collect(operand, region);
  }

  void CollectParts(const Instruction& concatenate, Region region) {
    const int64_t axis = concatenate.attrs().dimensions[0];
    const Range whole = region[axis];
    int64_t start = 0;
    for (Value part : concatenate.operands) {
      region[axis] = whole.Within(start, start + part.dims()[axis]);
      Collect(part, region);
      start += part.dims()[axis];
    }
  }

  const Computation& fused_;
};

}  // namespace

absl::StatusOr<Kernel> PrepareCopyFusion(const Computation& fused) {
  Value below = fused.results[0];
  while (below->op_class() == OpClass::kView) below = below->operands[0];
  if (!fused.parameters.empty() && below == fused.parameters[0]) {
    if (const View view = ResolveView(fused.results[0]).view; view.IsContiguous()) {
      return Kernel{.storage = Kernel::Storage::kAlias,
                    .alias_offset = [offset = view.offset](Operands) { return offset; }};
    }
  }
  BoxCollector collector(fused);
  collector.boxes.PrepareCopies();
  return Kernel{[boxes = std::move(collector.boxes),
                 inputs = std::move(collector.inputs)](const KernelCall& call) {
    const Pointers operands = DataOf(call.operands);
    Pointers sources;
    for (const FusedInput& input : inputs) sources.push_back(input.data(operands));
    boxes.Write(call.result().data(), sources, call.worker);
  }};
}

}  // namespace tpusim
