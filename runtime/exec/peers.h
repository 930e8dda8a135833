#pragma once

#include "runtime/collectives/transport.h"
#include "runtime/exec/core.h"

namespace tpusim {

// A group of a collective whose cores have all arrived.
struct FullGroup {
  int collective;
  int group;
};

// What the processes of one pod tell each other. Each has a block of the cores, and all of them run
// the shared thunks. With one process, nothing here does anything.
class Peers {
 public:
  Peers(Transport* transport, int64_t replicas);

  int64_t first_core() const { return FirstCoreOf(process_); }
  int64_t end_core() const { return FirstCoreOf(process_ + 1); }
  bool Owns(int64_t core) const { return core >= first_core() && core < end_core(); }

  // Fills in where the other processes' cores are. Returns the first error of any process.
  absl::Status SharePositions(const absl::Status& own, const Plan& plan, std::vector<Core>& cores);

  // Sends the parts that others need. Sums travel as whole subtrees, which keeps their bits.
  absl::Status ShareParts(absl::Span<const FullGroup> full, PodContext& pod, Worker& worker);

  absl::Status ShareResults(std::vector<PerReplica>& results, Worker& worker);

 private:
  int64_t FirstCoreOf(int64_t process) const { return CeilDiv(process * replicas_, count_); }
  int ProcessOf(int64_t core) const { return static_cast<int>(core * count_ / replicas_); }
  std::vector<bool> Recipients(const Collective& collective, const Rendezvous::Part& part) const;

  Transport* transport_;
  int64_t replicas_;
  int process_;
  int count_;
};

}  // namespace tpusim
