#pragma once

#include "absl/container/flat_hash_map.h"
#include "ops/builder/builder.h"
#include "sim/check/examples.h"

namespace tpusim {

// Where the values inside a program have padding in one step, as constants of that program.
class PaddingMasks {
 public:
  // It refers to the spec.
  explicit PaddingMasks(const StepSpec& spec)
      : replicas_(spec.scenario->replicas), examples_(spec) {}

  const ExampleMap& examples() const { return examples_; }

  // A pred that is true in the padding of `value`, which has these dimensions. Null if that is not
  // known before a run.
  Value Of(Value value, const PaddedDims& dims, Builder& b);

 private:
  // By replica, over the axes that have a layout.
  Tensor Evaluate(const PaddedDims& dims) const;

  const int64_t replicas_;
  const ExampleMap examples_;
  absl::flat_hash_map<std::vector<std::pair<size_t, std::shared_ptr<const Owner>>>, Tensor> masks_;
};

}  // namespace tpusim
