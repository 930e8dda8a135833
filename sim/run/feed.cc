#include "sim/run/feed.h"

namespace tpusim {

Feed::Feed(const Source& source, const StepSpec& spec) {
  if (source.kind == Source::Kind::kListed) {
    blocks_ = &source.blocks[spec.step % source.blocks.size()];
    count_ = std::ssize(*blocks_);
  } else if (source.kind == Source::Kind::kSplit) {
    blocks_ = &source.blocks[spec.step % source.blocks.size()];
    count_ = spec.scenario->replicas;
    split_axis_ = source.split_axis;
    starts_.push_back(spec.scenario->BatchOf(source, spec.step).first);
    for (int64_t share : spec.scenario->SharesOf(source, spec.step))
      starts_.push_back(starts_.back() + share);
  }
}

Feed::Feed(int64_t input, const StepSpec& spec, const Carried& carried)
    : Feed(spec.scenario->inputs[input].source, spec) {
  if (carried.empty() || carried[input].tensors.empty()) return;
  carried_ = &carried[input];
  count_ = std::ssize(carried_->tensors);
  split_axis_ = -1;
  leading_ = tensor(0).rank() - static_cast<int>(spec.scenario->inputs[input].axes.size());
}

const Tensor& Feed::tensor(int64_t replica) const {
  return carried_ ? carried_->on(replica) : block(replica).tensor;
}

int64_t Feed::size(int64_t replica, int axis) const {
  if (axis == split_axis_) return starts_[replica + 1] - starts_[replica];
  return tensor(replica).dims()[leading_ + axis];
}

View Feed::view(int64_t replica) const {
  View view = View::Dense(IntSpan(tensor(replica).dims()).subspan(leading_));
  if (split_axis_ >= 0) view.Narrow(split_axis_, starts_[replica], size(replica, split_axis_));
  return view;
}

bool Feed::knows(int64_t replica, int axis) const {
  return carried_ != nullptr || axis == split_axis_ || axis < block(replica).guessed_from;
}

std::optional<IntSpan> Feed::row_lengths(int64_t replica, int axis) const {
  if (carried_ || axis >= std::ssize(block(replica).row_lengths)) return std::nullopt;
  const IntSpan all = block(replica).row_lengths[axis];
  return split_axis_ < 0 ? all : all.subspan(starts_[replica], size(replica, 0));
}

}  // namespace tpusim
