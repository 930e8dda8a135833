#include "sim/run/run_output.h"

#include <bit>

#include "ops/base/text.h"
#include "sim/run/collector.h"

namespace tpusim {
namespace {

constexpr int64_t kMaxShownReplicas = 8;

void AddRow(Table& table, const std::string& name, const std::string& where, const Tensor& tensor) {
  constexpr int64_t kMaxElements = 12;
  table.rows.push_back({{name, Style::kBold},
                        where,
                        {tensor.shape().ToString(), Style::kDim},
                        NestedText(tensor, "[]", kMaxElements)});
}

// What `describe` says of the first replicas.
template <class Item, class Describe = std::identity>
std::string ByReplica(const std::vector<Item>& items, const Describe& describe = {}) {
  std::string text;
  for (int64_t r = 0; r < std::min(std::ssize(items), kMaxShownReplicas); ++r) {
    absl::StrAppend(&text, r == 0 ? "" : " ", describe(items[r]));
  }
  if (std::ssize(items) > kMaxShownReplicas) {
    absl::StrAppend(&text, " and ", std::ssize(items) - kMaxShownReplicas, " more");
  }
  return text;
}

Table LayoutTable(const StepRecord& step) {
  Table table{"llll", {"dimension", "padding", "real positions by replica", "documents"}};
  for (const StepRecord::Layout& layout : step.layouts) {
    table.rows.push_back({layout.dimension, layout.left ? "on the left" : "on the right",
                          ByReplica(layout.positions),
                          layout.documents.empty() ? "one a row" : ByReplica(layout.documents)});
  }
  return table;
}

Table InputTable(const StepRecord& step) {
  Table table{"rllrl", {"arg", "input", "padded", "waste", "real shape by replica"}};
  size_t first_entry = 0;
  for (size_t i = 0; i < step.inputs.size(); ++i) {
    const StepRecord::Input& input = step.inputs[i];
    const std::string padded = Shape(input.padded.type, input.padded.dims).ToString();
    if (input.padded.is_static()) {
      if (step.cache_hit) continue;
      table.rows.push_back({absl::StrCat(i), input.name, padded, "", {"not ragged", Style::kDim}});
      continue;
    }
    const auto real_shape = [&](const Ints& sizes) {
      Dims dims = input.padded.dims;
      size_t entry = first_entry;
      for (int d = 0; d < input.padded.rank(); ++d) {
        if (input.padded.bounded(d)) dims[d] = sizes[entry++];
      }
      return ListText(dims);
    };
    table.rows.push_back({absl::StrCat(i),
                          {input.name, Style::kBold},
                          padded,
                          PercentText(input.waste),
                          ByReplica(step.real_sizes, real_shape)});
    first_entry += std::popcount(input.padded.bounded_mask);
  }
  return table;
}

Table MapTable(const StepRecord& step) {
  Table table{"lll", {"padding map", "means", "value by replica"}};
  for (size_t k = 0; k < step.padding_map.size(); ++k) {
    const PaddingMapEntry& entry = step.padding_map[k];
    const StepRecord::Input& input = step.inputs[entry.arg_index];
    const std::string& name = input.dim_names[entry.shape_index];
    table.rows.push_back(
        {ListText({entry.arg_index, entry.shape_index, entry.padding_arg_index}),
         absl::StrCat("arg ", entry.padding_arg_index, " is the real size of ", input.name,
                      "'s dimension ", entry.shape_index, name.empty() ? "" : " (" + name + ")"),
         ByReplica(step.real_sizes, [&](const Ints& sizes) { return sizes[k]; })});
  }
  return table;
}

}  // namespace

void PrintOutputs(const Scenario& scenario, const std::vector<int>& selected,
                  const Outputs& outputs, const std::map<int, Tensor>& collected,
                  Terminal& terminal) {
  Table table{.header = {"output", "replica", "shape", "value"}};
  for (int i : selected) {
    const std::string& name = scenario.outputs[i].name;
    const bool same = SameOnAllReplicas(outputs[i]);
    for (int64_t r = 0; r < (same ? 1 : std::min(scenario.replicas, kMaxShownReplicas)); ++r) {
      AddRow(table, r == 0 ? name : "", same ? "all" : absl::StrCat(r), outputs[i].on(r));
    }
    if (!same && scenario.replicas > kMaxShownReplicas) {
      table.rows.push_back({"", absl::StrCat(scenario.replicas - kMaxShownReplicas, " more")});
    }
    if (collected.contains(i)) AddRow(table, "", "collected", collected.at(i));
  }
  if (!table.rows.empty()) terminal.Print(table);
}

void PrintSummary(const Scenario& scenario, const RunResult& run, StepSpec::Elements elements,
                  Terminal& terminal) {
  terminal.Line(
      {{scenario.path, Style::kBold},
       absl::StrCat(": ", Plural(scenario.steps, "step"), " on ",
                    scenario.partitions > 1 ? Plural(scenario.partitions, "partition")
                                            : Plural(scenario.replicas, "replica"),
                    " of ", scenario.slice.name, " at ", scenario.precision(), " precision")});
  terminal.Line({absl::StrCat(
      Plural(run.compilations, "compilation"), "; ",
      elements.padded == 0 ? "nothing was padded"
                           : PercentText(elements.waste()) + " of the ragged inputs is padding")});
}

void PrintStep(const StepRecord& step, Terminal& terminal) {
  const std::string compilation = absl::StrCat("compilation ", step.compilation + 1);
  terminal.Line({{absl::StrCat("Step ", step.step, ": "), Style::kBold},
                 step.cache_hit ? Text("cache hit on " + compilation, Style::kGood)
                                : Text(compilation, Style::kWarning),
                 step.padding_map.empty() ? ", nothing is padded"
                                          : ", " + PercentText(step.waste) + " waste"});
  for (const Table& table : {InputTable(step), LayoutTable(step), MapTable(step)}) {
    if (!table.rows.empty()) terminal.Print(table);
  }
  terminal.Line();
}

}  // namespace tpusim
