// Other ways to lay out the examples of a step. By the law, none of them changes a real result.
#pragma once

#include "sim/check/step_data.h"

namespace tpusim {

// One example, and the sizes at which it has no padding.
struct ShortExample {
  ExampleId id;
  std::map<int, int64_t> sizes;  // By dimension. Rows that have positions are not among them.
};

// Those that have padding in `spec`, with the most telling first.
std::vector<ShortExample> ShortExamples(const StepData& data, const StepSpec& spec);

// `rows` copies of the example on every replica: with the padding that it had, and with none.
std::pair<StepData, StepData> Alone(const StepData& data, const ShortExample& example,
                                    int64_t rows);

// Each row with its real positions moved together, to the front or to the back. Nothing if no row
// has a hole.
std::optional<StepData> WithoutHoles(const StepData& data, bool to_back);

// The real rows in another order, so that no way of cutting them into equal microbatches keeps
// them together. With `room`, replicas also hand rows over until they hold that many. Nothing if
// all rows and shares would be equally long before and after.
std::optional<StepData> Redealt(const StepData& data, int64_t room = 0);

// The control for `Redealt`: different rows of one length in equal shares, in two orders.
std::pair<StepData, StepData> EvenlyDealt(const StepData& data);

struct Repacking {
  StepData data;
  std::map<ExampleId, ExampleId> moves;
};

// The documents of each row in reverse, and with `across_rows` some of them in other rows. Nothing
// if no document moves.
std::optional<Repacking> Repacked(const StepData& data, bool across_rows);

// `spec` with every other document of a row marked as padding. Nothing if no row has two.
std::optional<StepSpec> WithoutNeighbours(const StepSpec& spec, const StepData& data);

// The control for that: every other row is marked as padding instead.
StepSpec WithoutEveryOtherRow(const StepSpec& spec, const StepData& data);

}  // namespace tpusim
