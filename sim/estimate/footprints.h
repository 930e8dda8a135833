#pragma once

#include "sim/estimate/amount.h"
#include "sim/estimate/fusion.h"
#include "sim/estimate/offloading.h"
#include "sim/estimate/target.h"
#include "sim/estimate/value_info.h"

namespace tpusim {

// The bytes of the values of one computation, and where they lie.
class Footprints {
 public:
  // `ops` are in the order in which they run.
  Footprints(const Computation& computation, absl::Span<const FusedOp> ops,
             const ValueInfoMap& info, const OnHost& on_host, const Target& target);

  // Of the whole array.
  Amount Whole(Value value) const;

  // Of what a core keeps in HBM.
  Amount Stored(Value value) const;

  // Of what goes to or from HBM when `op` writes or reads all of it.
  Amount Accessed(Value value, const FusedOp& op) const;

  // Above 1 for an all-reduce of which each core keeps only one of so many slices. A TPU makes that
  // a reduce-scatter.
  double Shards(Value value) const { return shards_[value]; }

  bool IsOnHost(Value value) const { return on_host_[value]; }

 private:
  void FindScattered(const Computation& computation, int64_t replicas);
  void KeepInVmem(const Computation& computation, absl::Span<const FusedOp> ops);

  const ValueInfoMap& info_;
  const OnHost& on_host_;
  const Chip& chip_;
  ValueMap<double> shards_;
  ValueMap<bool> in_vmem_;
};

}  // namespace tpusim
