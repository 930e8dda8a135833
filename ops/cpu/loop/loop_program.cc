// Runs loop programs. loop_compiler.cc makes them.
#include "ops/cpu/loop/loop_program.h"

#include <cstring>

#include "ops/cpu/copy/tile_copy.h"

namespace tpusim {
namespace {

class LoopRun {
 public:
  LoopRun(const LoopProgram& program, absl::Span<std::byte* const> inputs,
          absl::Span<std::byte* const> outputs, Worker& worker)
      : program_(program), inputs_(inputs), outputs_(outputs) {
    const int64_t storage_bytes = program.registers * program.register_bytes;
    storage_ = worker.Scratch(storage_bytes + program.registers * int64_t{sizeof(Lanes)});
    lanes_ = reinterpret_cast<Lanes*>(storage_ + storage_bytes);
  }

  void ComputeSplat(const LoopStep& step) {
    if (step.kind == LoopStep::Kind::kLoad) {
      Fill(step.width, kSplatLanes, Storage(step.out),
           step.input.data(inputs_) + step.view.offset * step.width);
    } else {
      Apply(step, Storage(step.out), kSplatLanes);
    }
    lanes_[step.out] = {Storage(step.out), true};
  }

  void Compute(const LoopStep& step, int64_t first_row, int64_t rows) {
    const int64_t columns = program_.columns;
    const int64_t first = step.per_row ? first_row : first_row * columns;
    const int64_t count = step.per_row ? rows : rows * columns;
    std::byte* const result = step.result < 0 ? nullptr : outputs_[step.result];
    switch (step.kind) {
      case LoopStep::Kind::kApply:
        return Apply(step, step.result < 0 ? Storage(step.out) : result + first * step.width,
                     count);
      case LoopStep::Kind::kLoad:
        return Load(step, first, count);
      case LoopStep::Kind::kFoldRows:
        Fill(step.width, rows, Storage(step.out), step.input.literal.data());
        step.folds.block(Storage(step.out), 1, 0, Expanded(step, rows * columns), rows, columns);
        lanes_[step.out] = {Storage(step.out), false};
        return;
      case LoopStep::Kind::kSpreadRows: {
        const bool splat = rows == 1 || lanes_[step.in[0]].splat;
        CopyTile(step.width, {splat ? 1 : rows, splat ? kSplatLanes : columns, columns, 1, 1, 0},
                 Storage(step.out), lanes_[step.in[0]].data);
        lanes_[step.out] = {Storage(step.out), splat};
        return;
      }
      case LoopStep::Kind::kStore:
        std::memmove(result + first * step.width, Expanded(step, count), count * step.width);
        return;
      case LoopStep::Kind::kAccumulate: {
        const std::byte* block = Expanded(step, count);
        step.view.ForEachTile(first, count,
                              [&](int64_t offset, int64_t done, int64_t height, int64_t length) {
                                step.folds.block(result + offset * step.width,
                                                 step.view.row_stride(), step.view.column_stride(),
                                                 block + done * step.width, height, length);
                              });
        return;
      }
    }
  }

 private:
  std::byte* Storage(int reg) const { return storage_ + reg * program_.register_bytes; }

  void Apply(const LoopStep& step, std::byte* out, int64_t count) {
    std::array<Lanes, 3> in;  // NOLINT: the op reads as many as it has operands.
    // Member by member: one wide load would have to wait for the two stores that made it.
    for (size_t i = 0; i < step.in.size(); ++i) {
      in[i].data = lanes_[step.in[i]].data;
      in[i].splat = lanes_[step.in[i]].splat;
    }
    step.apply(in.data(), out, count, step.parameter);
    lanes_[step.out] = {out, false};
  }

  // Reads in place where the block is one run of the input.
  void Load(const LoopStep& step, int64_t first, int64_t count) {
    const std::byte* input = step.input.data(inputs_);
    const View& view = step.view;
    if (step.dense) {
      lanes_[step.out] = {input + (view.offset + first) * step.width, false};
      return;
    }
    std::byte* storage = Storage(step.out);
    lanes_[step.out] = {storage, false};
    view.ForEachTile(
        first, count, [&](int64_t offset, int64_t done, int64_t rows, int64_t columns) {
          const std::byte* from = input + offset * step.width;
          if (columns == count && view.column_stride() == 1) {
            lanes_[step.out] = {from, false};
          } else if (columns == count && view.column_stride() == 0) {
            Fill(step.width, kSplatLanes, storage, from);
            lanes_[step.out].splat = true;
          } else {
            CopyTile(step.width,
                     {rows, columns, columns, 1, view.row_stride(), view.column_stride()},
                     storage + done * step.width, from);
          }
        });
  }

  // The step's input with every lane stored.
  const std::byte* Expanded(const LoopStep& step, int64_t count) {
    const Lanes lanes = lanes_[step.in[0]];
    if (lanes.splat) Fill(step.width, count, Storage(step.in[0]), lanes.data);
    return lanes.data;
  }

  const LoopProgram& program_;
  absl::Span<std::byte* const> inputs_;
  absl::Span<std::byte* const> outputs_;
  std::byte* storage_;
  Lanes* lanes_;
};

// Splits a loop into chunks by its shape alone. Each chunk has totals of its own, which are
// combined in order, so the bits do not depend on who ran which.
class LoopKernel {
 public:
  LoopKernel(LoopProgram program, const Computation& fused) : program_(std::move(program)) {
    constexpr int64_t kMinChunkWork = 1 << 17;  // Elements times steps; some 15 microseconds.
    const int64_t elements = program_.rows * program_.columns;
    int64_t chunks =
        std::min<int64_t>(Product({elements, std::ssize(program_.steps)}) / kMinChunkWork, 64);
    for (const LoopStep& step : program_.steps) {
      if (step.kind != LoopStep::Kind::kAccumulate) continue;
      totals_.push_back(step);
      chunks = std::min(
          chunks,
          elements / (32 * std::max<int64_t>(fused.results[step.result].shape().elements(), 1)));
    }
    chunk_rows_ =
        RoundUp(CeilDiv(std::max<int64_t>(program_.rows, 1), std::max<int64_t>(chunks, 1)),
                program_.block_rows);
    chunks_ = CeilDiv(program_.rows, chunk_rows_);
  }

  void operator()(const KernelCall& call) const {
    const Pointers inputs = DataOf(call.operands);
    const Pointers outputs = DataOf(call.results);
    if (chunks_ <= 1) return RunChunk(0, inputs, outputs, call, call.worker);
    Tensors partials;
    for (const LoopStep& total : totals_) {
      const Tensor& result = call.results[total.result];
      partials.push_back(call.worker.Allocate({result.type(), {chunks_ - 1, result.elements()}}));
    }
    call.worker.ParallelFor(chunks_, [&](int64_t chunk, Worker& worker) {
      Pointers own = outputs;
      for (size_t i = 0; i < totals_.size() && chunk > 0; ++i) {
        own[totals_[i].result] = partials[i].element((chunk - 1) * partials[i].dims()[1]);
      }
      RunChunk(chunk, inputs, own, call, worker);
    });
    for (size_t i = 0; i < totals_.size(); ++i) {
      totals_[i].folds.block(outputs[totals_[i].result], 0, 1, partials[i].data(), chunks_ - 1,
                             partials[i].dims()[1]);
    }
  }

 private:
  void RunChunk(int64_t chunk, const Pointers& inputs, const Pointers& outputs,
                const KernelCall& call, Worker& worker) const {
    for (const LoopStep& total : totals_) {
      Fill(total.width, call.results[total.result].elements(), outputs[total.result],
           total.input.literal.data());
    }
    const int64_t first = chunk * chunk_rows_;
    program_.Run(inputs, outputs, first, std::min(chunk_rows_, program_.rows - first), worker);
  }

  LoopProgram program_;
  std::vector<LoopStep> totals_;
  int64_t chunk_rows_;
  int64_t chunks_;
};

}  // namespace

void LoopProgram::Run(absl::Span<std::byte* const> inputs, absl::Span<std::byte* const> outputs,
                      int64_t first_row, int64_t row_count, Worker& worker) const {
  LoopRun run(*this, inputs, outputs, worker);
  for (const LoopStep& step : splat_steps) run.ComputeSplat(step);
  for (int64_t row = first_row, end = first_row + row_count; row < end; row += block_rows) {
    const int64_t count = std::min(block_rows, end - row);
    for (const LoopStep& step : steps) run.Compute(step, row, count);
  }
}

absl::StatusOr<Kernel> PrepareLoopFusion(const Computation& fused) {
  ASSIGN_OR_RETURN(LoopProgram program, LoopProgram::ForFusion(fused));
  return Kernel{LoopKernel(std::move(program), fused)};
}

}  // namespace tpusim
