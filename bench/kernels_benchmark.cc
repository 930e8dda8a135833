// Each kernel family on one thread, on a small and a large input. An item is one element of the
// n x n input, so the rates of different kernels can be compared.
#include <benchmark/benchmark.h>

#include <random>

#include "absl/strings/str_replace.h"
#include "runtime/exec/pod.h"
#include "runtime/passes/pipeline.h"

namespace tpusim {
namespace {

// $N is the side, $M one less, $H half of it and $S a sixteenth.
constexpr const char* kPrologue = R"(
  add { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] add(a, b) }
  max { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = f32[] maximum(a, b) }
  ge { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = pred[] compare(a, b), direction=GE }
  lt { a = f32[] parameter(0) b = f32[] parameter(1) ROOT c = pred[] compare(a, b), direction=LT }
  log_add { a = f32[] parameter(0) b = f32[] parameter(1) c = f32[] exponential(a) d = f32[] exponential(b)
            e = f32[] add(c, d) ROOT f = f32[] log(e) }
  larger { a = f32[] parameter(0) i = s32[] parameter(1) b = f32[] parameter(2) j = s32[] parameter(3)
           keep = pred[] compare(a, b), direction=GE
           c = f32[] select(keep, a, b) k = s32[] select(keep, i, j) ROOT both = (f32[], s32[]) tuple(c, k) }
  ENTRY main {
    x = f32[$N,$N] parameter(0)
    at = s32[$N,$N] parameter(1)
    zero = f32[] constant(0)
    first = s32[] constant(0)
    column = s32[$N,1] slice(at), slice={[0:$N], [0:1]}
    images = f32[1,$S,$S,256] reshape(x)
    )";

struct Case {
  const char* name;
  const char* lines;
  int64_t replicas = 1;
};

constexpr Case kCases[] = {
    // NOLINT: its length is counted for us.
    {"elementwise/add", "y = f32[$N,$N] add(x, x)"},
    {"elementwise/tanh", "y = f32[$N,$N] tanh(x)"},
    {"elementwise/erf", "y = f32[$N,$N] erf(x)"},
    {"elementwise/sinh", "y = f32[$N,$N] sinh(x)"},
    {"elementwise/round", "y = f32[$N,$N] round-nearest-afz(x)"},
    {"elementwise/integer_divide", "y = s32[$N,$N] divide(at, at)"},
    {"elementwise/to_f16", "y = f16[$N,$N] convert(x)"},
    {"copy/transpose", "y = f32[$N,$N] transpose(x), dimensions={1,0}"},
    {"copy/pad", "y = f32[$N,$N] pad(x, zero), padding=1_-1x-1_1"},
    {"reduce/rows", "y = f32[$N] reduce(x, zero), dimensions={1}, to_apply=add"},
    {"reduce/columns", "y = f32[$N] reduce(x, zero), dimensions={0}, to_apply=add"},
    {"reduce/arg_max",
     "y = (f32[$N], s32[$N]) reduce(x, at, zero, first), dimensions={1}, to_apply=larger"},
    {"window/max_pool",
     "y = f32[$H,$H] reduce-window(x, zero), window={size=2x2 stride=2x2}, to_apply=max"},
    {"window/pool_gradient", R"(g = f32[$H,$H] slice(x), slice={[0:$H], [0:$H]}
        y = f32[$N,$N] select-and-scatter(x, g, zero), window={size=2x2 stride=2x2}, select=ge, scatter=add)"},
    {"window/cumsum",
     "y = f32[$N,$N] reduce-window(x, zero), window={size=1x$N pad=0_0x$M_0}, to_apply=add"},
    {"window/any_scan",
     "y = f32[$N,$N] reduce-window(x, zero), window={size=1x$N pad=0_0x$M_0}, to_apply=log_add"},
    {"indexing/gather_rows",
     R"(y = f32[$N,$N] gather(x, column), offset_dims={1}, collapsed_slice_dims={0},
        start_index_map={0}, index_vector_dim=1, slice_sizes={1,$N})"},
    {"indexing/gather_elements",
     R"(y = f32[$N,$N] gather(x, at), offset_dims={}, collapsed_slice_dims={1},
        start_index_map={1}, operand_batching_dims={0}, start_indices_batching_dims={0}, index_vector_dim=2, slice_sizes={1,1})"},
    {"indexing/scatter_rows",
     R"(y = f32[$N,$N] scatter(x, column, x), update_window_dims={1}, inserted_window_dims={0},
        scatter_dims_to_operand_dims={0}, index_vector_dim=1, to_apply=add)"},
    {"indexing/scatter_elements",
     R"(y = f32[$N,$N] scatter(x, at, x), update_window_dims={}, inserted_window_dims={1},
        scatter_dims_to_operand_dims={1}, input_batching_dims={0}, scatter_indices_batching_dims={0}, index_vector_dim=2, to_apply=add)"},
    {"sort/rows", "y = f32[$N,$N] sort(x), dimensions={1}, to_apply=lt"},
    {"sort/top_k", "y = (f32[$N,4], s32[$N,4]) topk(x), k=4, largest=true"},
    {"product/dot", "y = f32[$N,$N] dot(x, x), lhs_contracting_dims={1}, rhs_contracting_dims={0}"},
    {"product/integer_dot",
     "y = s32[$N,$N] dot(at, at), lhs_contracting_dims={1}, rhs_contracting_dims={0}"},
    {"product/convolution", R"(w = f32[3,3,256,32] parameter(2)
        y = f32[1,$S,$S,32] convolution(images, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f)"},
    {"product/depthwise_convolution", R"(w = f32[3,3,1,256] parameter(2)
        y = f32[1,$S,$S,256] convolution(images, w), window={size=3x3 pad=1_1x1_1}, dim_labels=b01f_01io->b01f, feature_group_count=256)"},
    {"linear_algebra/triangular_solve", R"(b = f32[$N,16] slice(x), slice={[0:$N], [0:16]}
        y = f32[$N,16] triangular-solve(x, b), left_side=true, lower=true)"},
    {"random/bits", R"(state = u64[2] parameter(2)
        y = (u64[2], u32[$N,$N]) rng-bit-generator(state), algorithm=rng_philox)"},
    {"collective/all_reduce_of_8", "y = f32[$N,$N] all-reduce(x), to_apply=add", 8},
    {"collective/all_to_all_of_8", "y = f32[$N,$N] all-to-all(x), dimensions={0}", 8},
};

// Floats from 0 to 1, and integers below `side`.
Tensor RandomTensor(const Shape& shape, int64_t side) {
  std::mt19937 engine;  // NOLINT: the same data in every run.
  std::vector<Number> numbers(shape.elements());
  for (Number& number : numbers) {
    number = IsFloat(shape.type) ? std::generate_canonical<double, 24>(engine)
                                 : static_cast<double>(engine() % side);
  }
  return Tensor::FromNumbers(shape, numbers).value();
}

absl::Status Measure(benchmark::State& state, const Case& kernel) {
  const int64_t side = state.range();
  const std::string text = absl::StrReplaceAll(absl::StrCat(kPrologue, kernel.lines, "}"),
                                               {{"$N", absl::StrCat(side)},
                                                {"$M", absl::StrCat(side - 1)},
                                                {"$H", absl::StrCat(side / 2)},
                                                {"$S", absl::StrCat(side / 16)}});
  ASSIGN_OR_RETURN(const Module module, ImportHlo(text));
  ASSIGN_OR_RETURN(Executable executable, Executable::Compile(module, kernel.replicas, {}));
  std::vector<Argument> arguments;
  for (Value parameter : module.entry->parameters) {
    arguments.push_back({false, [tensor = RandomTensor(parameter.shape(), side)](int64_t, Worker&) {
                           return tensor;
                         }});
  }
  Pod pod({.replicas = kernel.replicas, .threads = 1});
  RETURN_IF_ERROR(pod.Run(executable, arguments).status());
  while (state.KeepRunning()) RETURN_IF_ERROR(pod.Run(executable, arguments).status());
  state.SetItemsProcessed(state.iterations() * side * side);
  return absl::OkStatus();
}

}  // namespace
}  // namespace tpusim

int main(int argc, char** argv) {
  bool failed = false;
  for (const tpusim::Case& kernel : tpusim::kCases) {
    const auto run = [&](benchmark::State& state) {
      const absl::Status status = tpusim::Measure(state, kernel);
      if (!status.ok()) state.SkipWithError(status.ToString().c_str());
      failed |= !status.ok();
    };
    benchmark::RegisterBenchmark(kernel.name, run)
        ->Arg(32)
        ->Arg(1024)
        ->Unit(benchmark::kMicrosecond);
  }
  benchmark::Initialize(&argc, argv);
  benchmark::RunSpecifiedBenchmarks();
  return failed ? 1 : 0;
}
