// The arguments of one call, on their way from the devices' arrays into the engine.
#pragma once

#include "sim/launch/machine.h"

namespace tpusim {

class CallArguments {
 public:
  // Refuses what PJRT refuses: an array that is deleted, of another shape or on another device,
  // and one that is donated and also passed elsewhere.
  static absl::StatusOr<CallArguments> Gather(const Call& call);

  // By parameter.
  const std::vector<bool>& known() const { return known_; }
  const std::vector<bool>& shared() const { return shared_; }

  // What the program may not overwrite after all, on each device.
  int64_t withheld_bytes() const { return withheld_bytes_; }

  // Deletes the donated arrays, so that the engine can update their values in place.
  void Donate();

  // They refer to this object, and serve one run.
  std::vector<Argument> For(IntSpan parameters);

 private:
  std::vector<bool> known_;
  std::vector<bool> shared_;
  std::vector<Tensors> values_;  // By parameter: one if it is shared, or one for each replica.
  std::vector<DeviceArray*> donated_;
  int64_t withheld_bytes_ = 0;
};

}  // namespace tpusim
