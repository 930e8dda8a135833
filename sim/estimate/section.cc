#include "sim/estimate/section.h"

#include "ops/base/text.h"
#include "ops/defs/custom_calls.h"
#include "sim/estimate/op_order.h"
#include "sim/estimate/overlap.h"
#include "sim/estimate/sibling_fusion.h"

namespace tpusim {
namespace {

template <class T>
void Append(std::vector<T>& to, std::vector<T> more) {
  std::ranges::move(more, std::back_inserter(to));
}

OpEstimate Describe(const FusedOp& op, const OpCost& cost) {
  const Instruction& main = op.main();
  Origin origin = OriginOf(main);
  const absl::string_view opcode =
      IsMove(main) ? "copy" : OpcodeName(cost.is_scattering ? Opcode::kReduceScatter : main.opcode);
  return {cost,
          std::move(origin.name),
          std::string(opcode),
          std::move(origin.source),
          main.shapes.empty() ? "" : main.shape().ToString(),
          /*is_matrix=*/op.matrix != nullptr || op.IsKernel(),
          op.IsKernel(),
          origin.is_recomputed};
}

std::string WhyUnpriced(const Instruction& call) {
  if (CustomCallOf(call) == CustomCall::kHostCallback) {
    return absl::StrCat(call.Describe(),
                        " calls Python on the host; only its transfers are counted");
  }
  return absl::StrCat(call.Describe(), " calls ", Quoted(call.attrs().target),
                      call.called.empty() ? "" : ", whose loops depend on data,",
                      " with no cost_estimate; only its traffic is counted");
}

// A task's ops, and the task that stands for them all among those around it.
struct Part {
  Section section;
  TimelineTask task;
};

Part PartOf(OpEstimate op, TimelineTask task) {
  if (task.units == 0) return {};
  op.exposed_seconds = op.seconds.tiled;
  return {{.ops = {std::move(op)}, .seconds = task.seconds, .units = task.units}, std::move(task)};
}

// `second` runs after `first`.
Section Concatenate(Section first, Section second) {
  for (OpEstimate& op : second.ops) op.start += first.seconds.tiled;
  Append(first.ops, std::move(second.ops));
  Append(first.unpriced, std::move(second.unpriced));
  first.seconds += second.seconds;
  first.units |= second.units;
  if (second.peak > first.peak) {
    first.peak = second.peak;
    first.at_peak = std::move(second.at_peak);
  }
  return first;
}

// Who provides a computation's memory, and how often it runs in a row.
struct Use {
  Convention convention;
  double trips = 1;
  bool is_loop_body = false;
};

class SectionEstimator {
 public:
  SectionEstimator(const Computation& computation, const Arguments& arguments, Use use,
                   const Target& target)
      : computation_(computation),
        use_(std::move(use)),
        target_(target),
        info_(Analyze(computation, arguments.info)),
        on_host_(FindHostValues(computation, arguments.on_host)),
        integers_(computation, target.replicas - 1),
        ops_(FuseSiblings(computation,
                          OrderOps(computation, Fuse(computation), use_.convention.donated),
                          on_host_)),
        footprints_(computation, ops_, info_, on_host_, target),
        liveness_(FindLiveness(computation, ops_, footprints_, use_.convention)),
        pricer_(info_, integers_, footprints_, target) {
    integers_.Set(computation.parameters, arguments.integers);
    for (const Instruction* op : integers_.instructions()) integers_.Evaluate(*op);
  }

  Section Run() const {
    std::vector<Section> parts;
    std::vector<TimelineTask> tasks;
    const auto add = [&](Part part) {
      parts.push_back(std::move(part.section));
      tasks.push_back(std::move(part.task));
    };
    for (size_t i = 0; i < ops_.size(); ++i) add(EstimateOp(ops_[i], liveness_.copied[i]));
    AddDependencies(computation_, ops_, tasks);
    DecomposeCollectives(ops_, target_.slice.chip, target_.replicas, tasks);
    if (use_.is_loop_body) PipelineTransfers(computation_, ops_, tasks);
    add(CopyResults());

    Section section;
    AddMemory(parts, section);
    AddTime(tasks, parts, section);
    for (Section& part : parts) {
      Append(section.ops, std::move(part.ops));
      Append(section.unpriced, std::move(part.unpriced));
      section.units |= part.units;
    }
    return section;
  }

 private:
  Part EstimateOp(const FusedOp& op, const Amount& copied) const {
    const Instruction& root = *op.root;
    auto [cost, task] = pricer_.Price(op, copied);
    Part part = PartOf(Describe(op, cost), std::move(task));
    if (cost.is_guess) part.section.unpriced.push_back(WhyUnpriced(root));
    if (!IsControlFlow(root.opcode)) return part;
    Section whole =
        Concatenate(std::move(part.section),
                    root.opcode == Opcode::kWhile ? EstimateLoop(root) : EstimateConditional(root));
    const TimelineTask as_one{.seconds = whole.seconds, .units = whole.units | kCoreUnit};
    return {std::move(whole), as_one};
  }

  Part CopyResults() const {
    if (liveness_.copied.back().tiled == 0) return {};
    auto [cost, task] = pricer_.PriceCopy(liveness_.copied.back());
    return PartOf({cost, "copy of results", "copy"}, std::move(task));
  }

  Section EstimateLoop(const Instruction& loop) const {
    const Arguments state{LoopStateInfo(loop, info_), CalleeHostFlags(loop, 1, on_host_),
                          integers_.Get(loop.results())};
    const std::optional<double> known = TripCount(loop, info_);
    const double trips = known.value_or(1);
    const Use body{{.donated = Sequence(std::ssize(loop.operands))}, trips, true};
    Section section =
        Concatenate(SectionEstimator(*loop.called[1], state, body, target_).Run(),
                    SectionEstimator(*loop.called[0], state, {.trips = trips}, target_).Run());
    if (!known) {
      section.unpriced.push_back(
          absl::StrCat("the trips of ", loop.Describe(), " depend on data; one is counted"));
    }
    return section;
  }

  // The time of the slowest branch, and the memory of the largest.
  Section EstimateConditional(const Instruction& op) const {
    Section worst;
    for (int i = 0; i < std::ssize(op.called); ++i) {
      const ValueSpan operands = BranchArguments(op, i);
      const Arguments arguments{info_.Get(operands), CalleeHostFlags(op, i, on_host_),
                                integers_.Get(operands)};
      Section branch = SectionEstimator(*op.called[i], arguments, {}, target_).Run();
      if (branch.seconds.tiled > worst.seconds.tiled) {
        std::swap(worst.ops, branch.ops);
        std::swap(worst.seconds, branch.seconds);
      }
      branch.ops.clear();
      branch.seconds = {};
      worst = Concatenate(std::move(worst), std::move(branch));
    }
    return worst;
  }

  void AddMemory(std::vector<Section>& parts, Section& section) const {
    section.peak = liveness_.live_bytes.back();
    int peak_time = static_cast<int>(ops_.size());
    for (int now = 0; now < std::ssize(parts); ++now) {
      const double around = liveness_.live_bytes[now];
      if (around + parts[now].peak > section.peak) {
        section.peak = around + parts[now].peak;
        section.at_peak = std::move(parts[now].at_peak);
        peak_time = now;
      }
      for (OpEstimate& op : parts[now].ops) op.live_bytes += around;
    }
    std::ranges::copy_if(liveness_.buffers, std::back_inserter(section.at_peak),
                         [&](const LiveRange& range) {
                           return range.first <= peak_time && peak_time <= range.last;
                         });
  }

  // The first trip has no earlier one to hide its transfers in, and the last no later one. Together
  // they count as one trip without pipelining.
  void AddTime(absl::Span<const TimelineTask> tasks, std::vector<Section>& parts,
               Section& section) const {
    const Chip& chip = target_.slice.chip;
    const double trips = use_.trips;
    const double first_trips = std::min(trips, 1.0);
    const Timeline first = ScheduleTasks(tasks, chip);
    Timeline steady = first;
    if (trips > 1) {
      Timeline pipelined = ScheduleTasks(tasks, chip, &first);
      if (pipelined.seconds.tiled < first.seconds.tiled) steady = std::move(pipelined);
    }
    section.seconds =
        ForEachCount([](double seconds) { return std::min(seconds, kMaxSeconds); },
                     first.seconds * first_trips + steady.seconds * (trips - first_trips));
    const double stretch = Ratio(section.seconds.tiled, steady.seconds.tiled);
    for (size_t i = 0; i < tasks.size(); ++i) {
      const TimeSlot& slot = steady.slots[i];
      const double alone = tasks[i].seconds.tiled;
      const double exposed =
          first.slots[i].exposed * first_trips + slot.exposed * (trips - first_trips);
      for (OpEstimate& op : parts[i].ops) {
        op.start = slot.start * stretch + op.start * trips;
        op.exposed_seconds *= Ratio(exposed, alone);
        op.seconds = op.seconds * (Ratio(slot.seconds, alone) * trips);
        op.matrix_seconds = op.matrix_seconds * trips;
        op.bytes = op.bytes * trips;
        op.flops *= trips;
        op.trips *= trips;
      }
    }
  }

  static double Ratio(double part, double whole) { return whole > 0 ? part / whole : 0; }

  const Computation& computation_;
  const Use use_;
  const Target& target_;
  const ValueInfoMap info_;
  const OnHost on_host_;
  KnownIntegers integers_;
  const std::vector<FusedOp> ops_;
  const Footprints footprints_;
  const Liveness liveness_;
  const OpPricer pricer_;
};

}  // namespace

Section EstimateEntry(const Computation& entry, const Arguments& arguments, IntSpan donated,
                      const Target& target) {
  const Convention convention{
      .owns_parameters = true, .owns_results = true, .donated = {donated.begin(), donated.end()}};
  return SectionEstimator(entry, arguments, {convention}, target).Run();
}

Origin OriginOf(const Instruction& instruction) {
  return instruction.origin ? *instruction.origin
                            : Origin{.name = std::string(OpcodeName(instruction.opcode))};
}

}  // namespace tpusim
