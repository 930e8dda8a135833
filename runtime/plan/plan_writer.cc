#include "runtime/plan/plan_writer.h"

#include <bit>

#include "ops/cpu/kernels.h"

namespace tpusim {
namespace {

// On a TPU, cores in different branches meet if their collectives look the same. These two have
// operands of the same shapes.
bool CanMeet(const Instruction& a, const Instruction& b) {
  return a.opcode == b.opcode && a.attrs() == b.attrs() &&
         std::ranges::equal(a.called, b.called, SameFunction);
}

}  // namespace

Slot PlanWriter::NewSlot(bool shared, Value value) {
  Frame& frame = frames_[shared];
  if (frame.unused.empty()) {
    frame.unused.push_back(static_cast<int>(frame.slots.size()));
    frame.slots.emplace_back();
  }
  const int index = frame.unused.back();
  frame.unused.pop_back();
  frame.bytes += frame.slots[index].bytes = static_cast<double>(value.shape().bytes());
  NoteArray(frame.slots[index].bytes, *value.instruction, &value.shape());
  return {index, shared};
}

Slot PlanWriter::ConstantSlot(const Tensor& literal) {
  Frame& frame = frames_[1];
  frame.slots.emplace_back();
  plan_->shared_frame.resize(frame.slots.size());
  plan_->shared_frame.back() = literal;
  return {static_cast<int>(frame.slots.size()) - 1, true};
}

void PlanWriter::NoteArray(double bytes, const Instruction& owner, const Shape* shape) {
  if (bytes <= largest_bytes_) return;
  largest_bytes_ = bytes;
  plan_->memory.largest = absl::StrCat(
      shape != nullptr ? shape->ToString() + "," : "the padded input", " of ", owner.Describe());
}

void PlanWriter::CountMemory(const Thunk& thunk) {
  MemoryPlan& memory = plan_->memory;
  if (thunk.kind == Thunk::Kind::kContribute) {
    const bool sums = plan_->collectives[thunk.index].combine.has_value();
    const double copies = sums ? std::bit_width(static_cast<uint64_t>(replicas_ - 1)) : 1;
    for (Value operand : thunk.instruction->operands) {
      (sums ? partial_bytes_ : contributed_bytes_) +=
          copies * static_cast<double>(operand.shape().bytes());
    }
  }
  std::array<double, 2> bytes = {frames_[0].bytes + partial_bytes_, frames_[1].bytes};
  if (thunk.kind == Thunk::Kind::kKernel) {
    const double working = WorkingBytes(*thunk.instruction);
    bytes[thunk.shared] += working;
    NoteArray(working, *thunk.instruction, nullptr);
  }
  memory.running_bytes = std::max(memory.running_bytes, bytes[0]);
  memory.shared_bytes = std::max(memory.shared_bytes, bytes[1]);
  if (thunk.shared || thunk.kind == Thunk::Kind::kWait) {
    memory.waiting_bytes = std::max(memory.waiting_bytes, frames_[0].bytes + contributed_bytes_);
    contributed_bytes_ = partial_bytes_ = 0;
  }
}

int PlanWriter::Append(Thunk thunk, std::vector<Slot>& dead) {
  // These hand a buffer on, so for a moment two slots hold the same bytes.
  const bool hands_on =
      thunk.kind == Thunk::Kind::kMove || thunk.kernel.storage != Kernel::Storage::kFresh;
  if (!hands_on) CountMemory(thunk);
  Frame& frame = frames_[thunk.shared];
  for (const Slot slot : dead) {
    thunk.releases.push_back(slot.index);
    if (frame.slots[slot.index].pinned) continue;
    frame.bytes -= frame.slots[slot.index].bytes;
    frame.unused.push_back(slot.index);
  }
  dead.clear();
  plan_->thunks.push_back(std::move(thunk));
  return position() - 1;
}

void PlanWriter::Release(std::vector<Slot>& dead) {
  if (!dead.empty()) Append({.shared = dead.back().shared}, dead);
}

absl::StatusOr<int> PlanWriter::CollectiveFor(const Instruction& op, bool alone) {
  std::vector<Collective>& collectives = plan_->collectives;
  std::vector<int>& alike = common_collectives_[{op.attrs().channel, ShapesOf(op.operands)}];
  for (size_t i = 0; i < alike.size() && !alone; ++i) {
    if (CanMeet(*collectives[alike[i]].instruction, op)) return alike[i];
  }
  ASSIGN_OR_RETURN(
      Collective collective,
      MakeCollective(op, replicas_, collectives.empty() ? nullptr : &collectives.back()));
  collective.is_common = !alone;
  if (!alone) alike.push_back(static_cast<int>(collectives.size()));
  collectives.push_back(std::move(collective));
  return static_cast<int>(collectives.size()) - 1;
}

std::shared_ptr<const Plan> PlanWriter::Finish() {
  std::vector<Slot> none;
  Append({.kind = Thunk::Kind::kEnd, .shared = true}, none);
  plan_->core_slots = static_cast<int>(frames_[0].slots.size());
  plan_->shared_frame.resize(frames_[1].slots.size());
  return plan_;
}

}  // namespace tpusim
