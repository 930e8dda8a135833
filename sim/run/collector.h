#pragma once

#include <map>
#include <vector>

#include "sim/run/result_layout.h"

namespace tpusim {

// Gathers the outputs that have a `collect` over the steps.
class Collector {
 public:
  Collector(const Scenario& scenario, int64_t max_memory)
      : scenario_(scenario), max_memory_(max_memory) {}

  absl::Status Add(const StepSpec& spec, absl::Span<const PerReplica> outputs);

  // By output.
  absl::StatusOr<std::map<int, Tensor>> Finish(Worker& worker);

 private:
  struct Pile {
    Shape shape;                    // Of the result so far.
    std::vector<long double> sums;  // Exact for every 64-bit integer.
    std::string rows;               // The parts' elements, end to end.
    std::vector<Dims> parts;        // Neighbours that join into one rectangle count as one.
    int64_t steady_steps = 0;       // Of the first steps, those that each added `first_bytes`.
    int64_t first_bytes = 0;
    Joining joining;
  };

  absl::Status CheckRoomFor(double bytes) const;
  absl::Status AddToSum(const PerReplica& value, Pile& pile);
  absl::Status AddRows(const StepSpec& spec, int output, const PerReplica& value, Pile& pile);
  absl::Status Append(const Tensor& part, Pile& pile);
  absl::StatusOr<Tensor> Joined(const Output& output, const Pile& pile, Worker& worker) const;

  const Scenario& scenario_;
  int64_t max_memory_;
  std::map<int, Pile> piles_;
  int64_t steps_ = 0;
  double held_bytes_ = 0;  // Of all piles, with what is needed to finish them.
};

// Whether every replica holds the same shape and bits.
bool SameOnAllReplicas(const PerReplica& value);

}  // namespace tpusim
