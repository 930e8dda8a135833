// The law of dynamic programs: each replica gets from its padded inputs what the unpadded ones
// would give. TPUSIM_PROGRAMS and TPUSIM_SEED set how many chains are tried and the first seed.
#include "ops/import/hlo/printer.h"
#include "tests/support/evaluator.h"
#include "tests/support/random.h"
#include "tests/support/run_program.h"

namespace tpusim {
namespace {

// A chain of ops on x. A second input, y, has the same dimensions.
class Chain {
 public:
  explicit Chain(uint64_t seed) : random_(seed) {
    NamedInput x{"x", {DType::kF32, {}}};
    const int64_t rank = random_.Between(1, 4);
    const bool named = random_.OneIn(2);
    for (int64_t d = 0; d < rank; ++d) {
      x.shape.dims.push_back(random_.Between(2, 5));
      x.dim_names.push_back(named ? absl::StrCat("d", d) : "");
    }
    x.shape.bounded_mask = random_.Between(1, (1 << rank) - 1);
    inputs = {x, {"y", x.shape, x.dim_names}};
    shape_ = x.shape;
    for (int64_t length = random_.Between(1, 5); std::ssize(ops) < length;) TryToAppend(AnyOp());
  }

  // Real sizes of 0, 1, one below the bound and the bound; then mixtures of those.
  ReplicaValues RealInputs(int64_t kind) {
    Shape real(DType::kF32, inputs[0].shape.dims);
    for (int d = 0; d < real.rank(); ++d) {
      const Ints sizes{0, 1, real.dims[d] - 1, real.dims[d]};
      if (inputs[0].shape.bounded(d)) real.dims[d] = kind < 4 ? sizes[kind] : random_.Of(sizes);
    }
    return {{{random_.Elements(real, 8, 0.25)}}, {{random_.Elements(real, 8, 0.25)}}};
  }

  std::vector<NamedInput> inputs;
  std::vector<NamedOp> ops;

 private:
  void TryToAppend(NamedOp op) {
    op.name = absl::StrCat("op", ops.size());
    ops.push_back(op);
    const absl::StatusOr<Module> module = LowerNamedOps(inputs, ops, {op.name}, 1);
    if (!module.ok() || module->entry->results[0].shape().elements() > 2000) return ops.pop_back();
    shape_ = module->entry->results[0].shape();
    // After these, the last bits may differ, which an op that compares would magnify.
    for (const char* inexact : {"Mean", "Softmax", "LogSoftmax", "Tanh", "AvgPool", "Prod"})
      exact_ &= op.op != inexact;
  }

  Ints Each(int64_t low, int64_t high) {
    Ints list(shape_.rank());
    for (int64_t& entry : list) entry = random_.Between(low, high);
    return list;
  }

  NamedOp AnyOp() {
    const std::string x = ops.empty() ? "x" : ops.back().name;
    const std::string other = random_.Of<std::string>({"y", "x", x});
    const int64_t axis = random_.Between(-shape_.rank(), std::max(shape_.rank() - 1, 0));
    const auto flag = [&] { return random_.OneIn(2); };
    const auto one_of = [&](std::initializer_list<const char*> words) {
      return std::string(random_.Of(words));
    };
    std::vector<Ints> paddings;
    for (int64_t low : Each(0, 2)) paddings.push_back({low, random_.Below(2)});
    const Ints strides{random_.Between(1, 2), random_.Between(1, 3)};
    const std::string padding = one_of({"SAME", "SAME", "VALID"});
    Ints sizes = Each(-4, 1);
    for (int64_t& size : sizes) size = std::max<int64_t>(size, -1);
    std::vector<NamedOp> choices{
        {"", "Pad", {x}, {{"paddings", paddings}, {"constant_value", Number(0.5)}}},
        {"",
         "MirrorPad",
         {x},
         {{"paddings", paddings}, {"mode", one_of({"REFLECT", "SYMMETRIC"})}}},
        {"", "Padding", {x}, {{"dim", axis}, {"pad", random_.Between(-2, 2)}}},
        {"", one_of({"Pack", "Concat"}), {x, other}, {{"axis", axis}}},
        {"",
         one_of({"ExpandDims", "Unpack", "DimSize", "Softmax", "LogSoftmax"}),
         {x},
         {{"axis", axis}}},
        {"", one_of({"Reverse", "Squeeze"}), {x}, {{"axis", Ints{axis}}}},
        {"", "Slice", {x}, {{"begin", Each(0, 1)}, {"size", sizes}}},
        {"", "Reshape", {x}, {{"shape", random_.Of<Ints>({{-1}, {-1, 2}, {2, -1, 1}})}}},
        {"", "Transpose", {x}, {{"perm", random_.Permutation(shape_.rank())}}},
        {"", "Tile", {x}, {{"multiples", Each(1, 2)}}},
        {"", "Gather", {x, Number(random_.Below(2))}, {{"axis", axis}}},
        {"", one_of({"Add", "Sub", "Mul", "Maximum"}), {x, other}},
        {"", one_of({"Neg", "Relu", "Tanh"}), {x}},
        {"",
         one_of({"Sum", "Mean", "Max", "Min", "Prod"}),
         {x},
         {{"axis", random_.Subset(shape_.rank())}, {"keep_dims", flag()}}},
        {"", "Cumsum", {x}, {{"axis", axis}, {"exclusive", flag()}, {"reverse", flag()}}},
        {"", "MatMul", {x, other}, {{"transpose_a", flag()}, {"transpose_b", flag()}}},
        {"",
         "Einsum",
         {x, other},
         {{"equation", one_of({"...i,...i->...", "i...,j...->ji...", "ii...,...->i..."})}}},
        {"",
         one_of({"MaxPool", "AvgPool"}),
         {x},
         {{"ksize", Ints{2, 3}}, {"strides", strides}, {"padding", padding}}},
    };
    // With ragged channels, the number of groups could differ between replicas. That is refused.
    if (!shape_.bounded(3) && !inputs[1].shape.bounded(2)) {
      choices.push_back({"", "Conv2D", {x, "y"}, {{"strides", strides}, {"padding", padding}}});
    }
    if (exact_) {
      choices.insert(choices.end(),
                     {{"", one_of({"ArgMax", "Sort"}), {x}, {{"axis", axis}}},
                      {"", "TopK", {x}, {{"k", random_.Between(0, 2)}}},
                      {"", "Cast", {x}, {{"dtype", random_.Of({DType::kS32, DType::kF32})}}},
                      {"", "OneHot", {x}, {{"depth", int64_t{3}}}}});
    }
    return random_.Of(choices);
  }

  Random random_;
  Shape shape_;
  bool exact_ = true;
};

// Every op's result is an output, so that no error is lost in dead code.
void CheckLaw(Chain chain, int64_t& compared) {
  std::vector<std::string> outputs;
  for (const NamedOp& op : chain.ops) outputs.push_back(op.name);
  ASSERT_OK_AND_ASSIGN(const Module padded, LowerNamedOps(chain.inputs, chain.ops, outputs, 1));
  for (int64_t kind = 0; kind < 6; ++kind) {
    const ReplicaValues real = chain.RealInputs(kind);
    const Shape& shape = real[0].on(0).shape();
    const auto unpadded = LowerNamedOps({{"x", shape}, {"y", shape}}, chain.ops, outputs, 1);
    const auto want = unpadded.ok() ? Evaluate(*unpadded, real, 1, false) : unpadded.status();
    const auto got = RunOnPod(padded, PadArguments(chain.inputs, real));
    ASSERT_EQ(got.ok(), want.ok()) << shape.ToString() << "\n"
                                   << got.status() << "\n"
                                   << want.status() << "\n"
                                   << PrintModule(padded);
    if (!want.ok()) continue;
    ASSERT_TRUE(Agree(*got, *want, 1e-4)) << shape.ToString() << "\n" << PrintModule(padded);
    ++compared;
  }
}

TEST(RaggedLaw, PaddedInputsGiveWhatUnpaddedOnesWould) {
  const int64_t first = SettingOr("TPUSIM_SEED", 0);
  const int64_t count = SettingOr("TPUSIM_PROGRAMS", 400);
  int64_t compared = 0;
  for (int64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(absl::StrCat("TPUSIM_SEED=", seed));
    CheckLaw(Chain(seed), compared);
  }
  EXPECT_GE(compared, count / 10 * 30) << "too many of the chains only fail";
}

}  // namespace
}  // namespace tpusim
