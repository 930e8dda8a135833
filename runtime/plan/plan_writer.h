#pragma once

#include <array>

#include "absl/container/flat_hash_map.h"
#include "runtime/plan/plan.h"

namespace tpusim {

// Appends thunks to a plan. It hands out slots, reuses them once a thunk has released them, and
// keeps count of the memory that they hold.
class PlanWriter {
 public:
  explicit PlanWriter(int64_t replicas) : replicas_(replicas) {}

  Slot NewSlot(bool shared, Value value);
  Slot ConstantSlot(const Tensor& literal);

  // A pinned slot can be released, but goes to no other value: it is a loop's state.
  void Pin(Slot slot, bool pinned) { frames_[slot.shared].slots[slot.index].pinned = pinned; }

  // The thunk releases `dead`, which are slots of its own frame. Returns the thunk's position.
  int Append(Thunk thunk, std::vector<Slot>& dead);

  // The same in a thunk that does nothing else.
  void Release(std::vector<Slot>& dead);

  // With `alone`, no other instruction uses the collective.
  absl::StatusOr<int> CollectiveFor(const Instruction& op, bool alone);

  int position() const { return static_cast<int>(plan_->thunks.size()); }
  Plan& plan() { return *plan_; }
  std::shared_ptr<const Plan> Finish();

 private:
  struct Frame {
    struct Entry {
      double bytes = 0;
      bool pinned = false;
    };
    std::vector<Entry> slots;
    std::vector<int> unused;
    double bytes = 0;
  };

  // Without a shape, it is what the kernel works in.
  void NoteArray(double bytes, const Instruction& owner, const Shape* shape);
  void CountMemory(const Thunk& thunk);

  int64_t replicas_;
  std::shared_ptr<Plan> plan_ = std::make_shared<Plan>();
  std::array<Frame, 2> frames_;  // A core's, and the shared one.
  // Those that several instructions may use, by channel and operands.
  absl::flat_hash_map<std::pair<int64_t, Shapes>, std::vector<int>> common_collectives_;
  double largest_bytes_ = 0;
  double contributed_bytes_ = 0;  // Whole operands that wait in collectives, for each core.
  double partial_bytes_ = 0;      // Partial sums, for each thread.
};

}  // namespace tpusim
