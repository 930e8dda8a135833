#include "sim/check/tag_flow.h"

#include "ops/defs/elementwise.h"
#include "ops/defs/op_table.h"

namespace tpusim {

Value TagFlow::Across(Value tag, const Ints& dims) {
  const Ints kept = Complement(tag.rank(), dims);
  return Project(tag, kept, kept, tag);
}

Value TagFlow::Everywhere(Value tag, Value result) { return Project(tag, {}, {}, result); }

Value TagFlow::Project(Value tag, IntSpan kept, IntSpan places, Value result) {
  const Ints folded = Complement(tag.rank(), kept);
  Ints mapping;
  for (int64_t d : Complement(tag.rank(), folded)) mapping.push_back(places[IndexOf(kept, d)]);
  return b_.Broadcast(folded.empty() ? tag : b_.Reduce(fold_, tag, folded), b_.SizesOf(result),
                      mapping);
}

Value TagFlow::Windows(Value tag, std::vector<WindowDim> window, bool anchored) {
  for (WindowDim& dim : window) {
    if (!anchored) continue;
    const int64_t high = dim.low + dim.high - (dim.size - 1) * dim.dilation;
    dim = {
        .stride = dim.stride, .high = high, .base_dilation = dim.base_dilation, .same = dim.same};
  }
  Instruction reduce{Opcode::kReduceWindow, {tag, b_.Constant(IdentityOf(fold_, type_))}};
  reduce.set_attrs({.window = std::move(window)});
  reduce.called = {b_.Combiner(fold_, type_)};
  return b_.Add(std::move(reduce))[0];
}

Value TagFlow::Reach(Value original, int k, Value tag, Value result, bool anchored) {
  if (!b_.ok()) return tag;
  if (original->op_class() == OpClass::kCollective && !original->called.empty())
    return b_.Add(
        {original->opcode, {tag}, {}, original->attributes, {b_.Combiner(fold_, type_)}})[0];
  Ints kept;
  Ints places;
  std::vector<WindowDim> window(tag.rank());
  for (const DimLink& link : MapDims(original).links) {
    using enum DimLink::Kind;
    const bool stays =
        link.kind == kSame || link.kind == kWindowed || (link.kind == kMixed && anchored);
    if (link.operand != k || !stays) continue;
    kept.push_back(link.dim);
    places.push_back(link.result_dim);
    window[link.dim] = link.window;
  }
  if (std::ranges::count(window, WindowDim{}) < tag.rank()) {
    // Folding the other dimensions first leaves the windows less to do.
    const Ints left = Complement(tag.rank(), Complement(tag.rank(), kept));
    std::vector<WindowDim> own;
    for (int64_t d : left) own.push_back(window[d]);
    tag = Windows(b_.Reduce(fold_, tag, Complement(tag.rank(), kept)), std::move(own), anchored);
    for (int64_t& d : kept) d = IndexOf(left, d);
  }
  return Project(tag, kept, places, result);
}

}  // namespace tpusim
