#include "tests/support/run_program.h"

#include <cmath>
#include <cstdlib>

#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "ops/cpu/copy/box_list.h"
#include "runtime/passes/pipeline.h"

namespace tpusim {
namespace {

std::string TensorText(const Tensor& tensor,
                       int64_t max_shown = std::numeric_limits<int64_t>::max()) {
  return absl::StrCat(tensor.shape().ToString(), " ", NestedText(tensor, "{}", max_shown));
}

// `difference` says how two tensors of one shape differ, or gives nothing.
testing::AssertionResult CompareEach(
    const ReplicaValues& got, const ReplicaValues& want,
    absl::FunctionRef<std::string(const Tensor&, const Tensor&)> difference) {
  if (got.size() != want.size())
    return testing::AssertionFailure() << got.size() << " results, not " << want.size();
  for (size_t i = 0; i < got.size(); ++i) {
    for (int64_t r = 0; r < std::max(std::ssize(got[i].tensors), std::ssize(want[i].tensors));
         ++r) {
      const Tensor& a = got[i].on(r);
      const Tensor& b = want[i].on(r);
      const std::string how = a.shape() == b.shape() ? difference(a, b) : "the shapes differ";
      if (how.empty()) continue;
      return testing::AssertionFailure()
             << "result " << i << ", replica " << r << ": " << how << "\n got " << TensorText(a, 32)
             << "\nwant " << TensorText(b, 32);
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace

absl::StatusOr<ReplicaValues> RunOnPod(const Module& module, const ReplicaValues& arguments,
                                       const TestSettings& settings) {
  ASSIGN_OR_RETURN(Executable executable,
                   Executable::Compile(module, settings.pod.replicas, settings.compile));
  std::vector<Argument> makers;
  for (const PerReplica& argument : arguments) {
    makers.push_back({argument.shared(),
                      [&argument](int64_t replica, Worker&) { return argument.on(replica); }});
  }
  return Pod(settings.pod).Run(executable, makers);
}

ReplicaValues PadArguments(absl::Span<const NamedInput> inputs, const ReplicaValues& real) {
  Worker worker;
  ReplicaValues padded(inputs.size());
  ReplicaValues sizes;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Shape& bound = inputs[i].shape;
    const Tensor poison = Tensor::Scalar(bound.type, InfoOf(bound.type).has_nan ? NAN : 1.0);
    for (const Tensor& tensor : real[i].tensors) {
      std::vector<PadDim> padding(bound.rank());
      for (int d = 0; d < bound.rank(); ++d) padding[d].high = bound.dims[d] - tensor.dims()[d];
      padded[i].tensors.push_back(
          PadView(tensor, View::Dense(tensor.dims()), padding, poison, worker));
    }
    for (int d = 0; d < bound.rank(); ++d) {
      if (!bound.bounded(d)) continue;
      Tensors& size = sizes.emplace_back().tensors;
      for (const Tensor& tensor : real[i].tensors)
        size.push_back(Tensor::Scalar(DType::kS32, tensor.dims()[d]));
    }
  }
  padded.insert(padded.end(), sizes.begin(), sizes.end());
  return padded;
}

PerReplica Literal(absl::string_view text) {
  PerReplica value;
  for (absl::string_view part : absl::StrSplit(text, " | ")) {
    const size_t space = part.find(' ');
    const Module module = ParseSnippet(absl::StrCat("ROOT c = ", part.substr(0, space),
                                                    " constant(", part.substr(space + 1), ")"))
                              .value();
    value.tensors.push_back(module.entry->root().attrs().literal);
  }
  return value;
}

std::string ValuesText(const ReplicaValues& values) {
  std::vector<std::string> texts;
  for (const PerReplica& value : values) {
    std::vector<std::string> each;
    for (const Tensor& tensor : value.tensors) each.push_back(TensorText(tensor));
    const bool all_equal = std::ranges::count(each, each[0]) == std::ssize(each);
    texts.push_back(all_equal ? each[0] : absl::StrJoin(each, " | "));
  }
  return absl::StrJoin(texts, "; ");
}

absl::StatusOr<Module> ParseSnippet(absl::string_view text) {
  if (absl::StrContains(text, "HloModule")) return ImportHlo(text);
  const auto reducer = [](const char* name, const char* type, const char* opcode) {
    return absl::StrCat(name, " { a = ", type, " parameter(0) b = ", type,
                        " parameter(1) ROOT c = ", type, " ", opcode, "(a, b) }\n");
  };
  const absl::string_view entry = "ENTRY:";
  const size_t mark = text.find(entry);
  const bool calls = mark != absl::string_view::npos;
  return ImportHlo(absl::StrCat(
      "HloModule test\n", reducer("add", "f32[]", "add"), reducer("max", "f32[]", "maximum"),
      reducer("add_s32", "s32[]", "add"), calls ? text.substr(0, mark) : "", "ENTRY main {\n",
      calls ? text.substr(mark + entry.size()) : text, "\n}\n"));
}

std::string RunText(absl::string_view hlo, const std::vector<std::string>& arguments,
                    const TestSettings& settings) {
  ReplicaValues values;
  for (const std::string& argument : arguments) values.push_back(Literal(argument));
  const absl::StatusOr<Module> module = ParseSnippet(hlo);
  const absl::StatusOr<ReplicaValues> results =
      module.ok() ? RunOnPod(*module, values, settings) : module.status();
  return results.ok() ? ValuesText(*results) : absl::StrCat("error: ", results.status().message());
}

std::string RunOp(const std::string& line, const std::vector<std::string>& arguments,
                  std::string callees, const TestSettings& settings) {
  for (size_t i = 0; i < arguments.size(); ++i) {
    absl::StrAppend(&callees, std::string(1, static_cast<char>('a' + i)), " = ",
                    arguments[i].substr(0, arguments[i].find(' ')), " parameter(", i, ")\n");
  }
  return RunText(absl::StrCat(callees, "ROOT result = ", line), arguments, settings);
}

testing::AssertionResult Agree(const ReplicaValues& got, const ReplicaValues& want,
                               double tolerance) {
  return CompareEach(got, want, [&](const Tensor& one, const Tensor& other) -> std::string {
    const Tensor a = one.Parts();
    const Tensor b = other.Parts();
    for (int64_t i = 0, count = a.elements(); i < count; ++i) {
      const double x = ToDouble(a.at(i));
      const double y = ToDouble(b.at(i));
      const bool close = std::isfinite(y) ? std::abs(x - y) <= tolerance * (1 + std::abs(y))
                                          : std::isnan(x) && std::isnan(y);
      if (a.at(i) == b.at(i) || (IsFloat(a.type()) && close)) continue;
      return absl::StrCat("element ", i, " is ", NumberText(a.at(i)), ", not ",
                          NumberText(b.at(i)));
    }
    return "";
  });
}

testing::AssertionResult SameBits(const ReplicaValues& got, const ReplicaValues& want) {
  return CompareEach(got, want, [](const Tensor& a, const Tensor& b) -> std::string {
    return a == b ? "" : "the bits differ";
  });
}

int64_t SettingOr(const char* variable, int64_t otherwise) {
  const char* text = std::getenv(variable);
  return text == nullptr ? otherwise : std::stoll(text);
}

}  // namespace tpusim
