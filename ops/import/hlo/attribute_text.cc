#include "ops/import/hlo/attribute_text.h"

#include <array>
#include <variant>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "ops/base/text.h"
#include "ops/defs/op_table.h"
#include "ops/import/hlo/device_mesh.h"

namespace tpusim {
namespace {

std::string Braced(IntSpan numbers) { return absl::StrCat("{", absl::StrJoin(numbers, ","), "}"); }

template <class Items, class Format>
std::string Joined(const Items& items, absl::string_view separator, Format format) {
  return absl::StrJoin(items, separator,
                       [&](std::string* out, const auto& item) { *out += format(item); });
}

template <size_t kCount>
int Choice(Lexer& lexer, const std::array<absl::string_view, kCount>& words) {
  for (size_t i = 0; i < kCount; ++i) {
    if (lexer.TakeWord(words[i])) return static_cast<int>(i);
  }
  lexer.FailExpecting(absl::StrJoin(words, " or "));
  return 0;
}

// A spelling of its own. `print` gives nothing for a default.
struct Custom {
  void (*parse)(Lexer&, Attributes&);
  std::string (*print)(const Attributes&) = [](const Attributes&) { return std::string(); };
};

// {[0:4], [1:7:2]}
constexpr Custom kSlice{
    [](Lexer& lexer, Attributes& attrs) {
      lexer.List("{", "}", [&] {
        SliceDim& dim = attrs.slice.emplace_back();
        lexer.Expect("[");
        dim.start = lexer.Integer();
        lexer.Expect(":");
        dim.limit = lexer.Integer();
        if (lexer.Take(":")) dim.stride = lexer.Integer();
        lexer.Expect("]");
      });
    },
    [](const Attributes& attrs) {
      const auto range = [](const SliceDim& dim) {
        return absl::StrCat("[", dim.start, ":", dim.limit,
                            dim.stride == 1 ? "" : absl::StrCat(":", dim.stride), "]");
      };
      return attrs.slice.empty() ? "" : "{" + Joined(attrs.slice, ", ", range) + "}";
    }};

// 1_1x0_2_1
constexpr Custom kPadding{[](Lexer& lexer, Attributes& attrs) {
                            if (!absl::ascii_isdigit(lexer.Peek()) && lexer.Peek() != '-') return;
                            do {
                              PadDim& dim = attrs.padding.emplace_back();
                              dim.low = lexer.Integer();
                              lexer.Expect("_");
                              dim.high = lexer.Integer();
                              if (lexer.TakeAttached("_")) dim.interior = lexer.Integer();
                            } while (lexer.TakeAttached("x"));
                          },
                          [](const Attributes& attrs) {
                            return Joined(attrs.padding, "x", [](const PadDim& dim) {
                              return absl::StrCat(
                                  dim.low, "_", dim.high,
                                  dim.interior == 0 ? "" : absl::StrCat("_", dim.interior));
                            });
                          }};

struct WindowField {
  absl::string_view name;
  int64_t WindowDim::*member;
};

constexpr std::array kWindowFields = {WindowField{"size", &WindowDim::size},
                                      WindowField{"stride", &WindowDim::stride},
                                      WindowField{"pad", &WindowDim::low},
                                      WindowField{"lhs_dilate", &WindowDim::base_dilation},
                                      WindowField{"rhs_dilate", &WindowDim::dilation},
                                      WindowField{"rhs_reversal", &WindowDim::reversed},
                                      WindowField{"same", &WindowDim::same}};

// {size=3x3 stride=2x2 pad=0_1x0_1}
constexpr Custom kWindow{
    [](Lexer& lexer, Attributes& attrs) {
      lexer.List("{", "}", [&] {
        const absl::string_view name = lexer.Name();
        const auto* field = std::ranges::find(kWindowFields, name, &WindowField::name);
        if (field == kWindowFields.end()) return lexer.Fail("a window has no " + Quoted(name));
        lexer.Expect("=");
        size_t d = 0;
        do {
          if (d == attrs.window.size()) attrs.window.emplace_back();
          WindowDim& dim = attrs.window[d++];
          dim.*field->member = lexer.Integer();
          if (name == "pad") lexer.Expect("_");
          if (name == "pad") dim.high = lexer.Integer();
        } while (lexer.TakeAttached("x"));
      });
    },
    [](const Attributes& attrs) {
      std::vector<std::string> parts;
      for (const WindowField& field : kWindowFields) {
        const auto text = [&](const WindowDim& dim) {
          return absl::StrCat(dim.*field.member,
                              field.name == "pad" ? absl::StrCat("_", dim.high) : "");
        };
        const auto is_set = [&](const WindowDim& dim) {
          return field.name == "size" || text(dim) != text({});
        };
        if (std::ranges::any_of(attrs.window, is_set)) {
          parts.push_back(absl::StrCat(field.name, "=", Joined(attrs.window, "x", text)));
        }
      }
      return parts.empty() ? "" : "{" + absl::StrJoin(parts, " ") + "}";
    }};

Ints ParseLabels(absl::string_view text, absl::string_view letters) {
  Ints labels;
  for (size_t i = 0; i < text.size(); ++i) {
    labels.push_back(
        static_cast<int64_t>(text.find(i < 2 ? letters[i] : static_cast<char>('0' + i - 2))));
  }
  return labels;
}

std::string LabelsText(IntSpan labels, absl::string_view letters) {
  std::string text(labels.size(), '?');
  for (size_t i = 0; i < labels.size(); ++i)
    text[labels[i]] = i < 2 ? letters[i] : static_cast<char>('0' + i - 2);
  return text;
}

// b01f_01io->b01f
constexpr Custom kLabels{[](Lexer& lexer, Attributes& attrs) {
                           const absl::string_view operands = lexer.Word();
                           const size_t gap = std::min(operands.find('_'), operands.size());
                           attrs.input_labels = ParseLabels(operands.substr(0, gap), "bf");
                           attrs.kernel_labels =
                               ParseLabels(absl::ClippedSubstr(operands, gap + 1), "oi");
                           lexer.Expect("->");
                           attrs.output_labels = ParseLabels(lexer.Word(), "bf");
                         },
                         [](const Attributes& attrs) {
                           if (attrs.input_labels.empty()) return std::string();
                           return absl::StrCat(LabelsText(attrs.input_labels, "bf"), "_",
                                               LabelsText(attrs.kernel_labels, "oi"), "->",
                                               LabelsText(attrs.output_labels, "bf"));
                         }};

constexpr std::array<absl::string_view, 6> kDirections = {"EQ", "NE", "LT", "LE", "GT", "GE"};
constexpr Custom kDirection{[](Lexer& lexer, Attributes& attrs) {
                              attrs.direction = static_cast<Direction>(Choice(lexer, kDirections));
                            },
                            [](const Attributes& attrs) {
                              return std::string(kDirections[static_cast<int>(attrs.direction)]);
                            }};

constexpr std::array<absl::string_view, 3> kPrecisions = {"default", "high", "highest"};
constexpr Custom kPrecision{
    [](Lexer& lexer, Attributes& attrs) {
      lexer.List("{", "}", [&] {
        attrs.precision =
            std::max(attrs.precision, static_cast<Precision>(Choice(lexer, kPrecisions)));
      });
    },
    [](const Attributes& attrs) {
      const absl::string_view name = kPrecisions[static_cast<int>(attrs.precision)];
      return attrs.precision == Precision::kDefault ? "" : absl::StrCat("{", name, ",", name, "}");
    }};

// Older versions of XLA say `type`, and newer ones `order`.
constexpr Custom kComparisonType{
    [](Lexer& lexer, Attributes& attrs) {
      attrs.total_order = Choice<4>(lexer, {"TOTALORDER", "FLOAT", "SIGNED", "UNSIGNED"}) == 0;
    },
    [](const Attributes& attrs) { return std::string(attrs.total_order ? "TOTALORDER" : ""); }};
constexpr Custom kComparisonOrder{[](Lexer& lexer, Attributes& attrs) {
  attrs.total_order = Choice<2>(lexer, {"TOTAL", "PARTIAL"}) == 0;
}};

// A random generator's, or a dot's, which is another way to ask for precision.
constexpr Custom kAlgorithm{[](Lexer& lexer, Attributes& attrs) {
                              using enum Precision;
                              static constexpr auto kKnown =
                                  std::to_array<std::pair<absl::string_view, Precision>>({
                                      {"rng_default", kDefault},
                                      {"rng_philox", kDefault},
                                      {"rng_three_fry", kDefault},
                                      {"unset", kDefault},
                                      {"dot_bf16_bf16_bf16", kDefault},
                                      {"dot_bf16_bf16_f32", kDefault},
                                      {"dot_bf16_bf16_f32_x3", kHigh},
                                      {"dot_bf16_bf16_f32_x6", kHighest},
                                      {"dot_bf16_bf16_f32_x9", kHighest},
                                      {"dot_any_f8_any_f8_f32", kHighest},
                                      {"dot_any_f8_any_f8_f32_fast_accum", kHighest},
                                      {"dot_f16_f16_f16", kHighest},
                                      {"dot_f16_f16_f32", kHighest},
                                      {"dot_tf32_tf32_f32", kHighest},
                                      {"dot_tf32_tf32_f32_x3", kHighest},
                                      {"dot_f32_f32_f32", kHighest},
                                      {"dot_f64_f64_f64", kHighest},
                                  });
                              attrs.algorithm = std::string(lexer.Name());
                              for (const auto& [name, precision] : kKnown) {
                                if (name != attrs.algorithm) continue;
                                attrs.precision = std::max(attrs.precision, precision);
                                return;
                              }
                              lexer.Fail("unknown algorithm " + Quoted(attrs.algorithm));
                            },
                            [](const Attributes& attrs) { return attrs.algorithm; }};

constexpr Custom kGroups{
    [](Lexer& lexer, Attributes& attrs) { attrs.groups = CoreLists(ParseReplicaGroups(lexer)); },
    [](const Attributes& attrs) { return "{" + Joined(attrs.groups.lists(), ",", Braced) + "}"; }};

constexpr Custom kEpsilon{
    [](Lexer& lexer, Attributes& attrs) {
      const std::optional<Number> epsilon = ParseNumber(lexer.Word());
      if (!epsilon) return lexer.Fail("epsilon must be a number");
      attrs.epsilon = ToDouble(*epsilon);
    },
    [](const Attributes& attrs) { return absl::StrFormat("%.17g", attrs.epsilon); }};

constexpr Custom kTransposeA{
    [](Lexer& lexer, Attributes& attrs) {
      const auto choice = Choice<3>(lexer, {"NO_TRANSPOSE", "TRANSPOSE", "ADJOINT"});
      attrs.transpose_a = choice != 0;
      attrs.conjugate_a = choice == 2;
    },
    [](const Attributes& attrs) {
      return std::string(attrs.conjugate_a ? "ADJOINT" : attrs.transpose_a ? "TRANSPOSE" : "");
    }};

constexpr std::array<absl::string_view, 4> kFftTypes = {"FFT", "IFFT", "RFFT", "IRFFT"};

constexpr Custom kFftType{[](Lexer& lexer, Attributes& attrs) {
                            attrs.fft_type = static_cast<FftType>(Choice(lexer, kFftTypes));
                          },
                          [](const Attributes& attrs) {
                            return std::string(kFftTypes[static_cast<int>(attrs.fft_type)]);
                          }};

constexpr Custom kDistribution{
    [](Lexer& lexer, Attributes& attrs) { attrs.distribution = std::string(lexer.Name()); },
    [](const Attributes& attrs) { return attrs.distribution; }};

constexpr Custom kIotaDimension{
    [](Lexer& lexer, Attributes& attrs) { attrs.dimensions = {lexer.Integer()}; },
    [](const Attributes& attrs) { return absl::StrCat(attrs.dimensions[0]); }};

struct Spelling {
  absl::string_view name;
  std::variant<Ints Attributes::*, int64_t Attributes::*, bool Attributes::*,
               std::string Attributes::*, Custom>
      field;
};

using A = Attributes;
constexpr auto kSpellings = std::to_array<Spelling>({
    {"dimensions", &A::dimensions},
    {"iota_dimension", kIotaDimension},
    {"direction", kDirection},
    {"type", kComparisonType},
    {"order", kComparisonOrder},
    {"slice", kSlice},
    {"padding", kPadding},
    {"window", kWindow},
    {"dim_labels", kLabels},
    {"feature_group_count", &A::feature_groups},
    {"batch_group_count", &A::batch_groups},
    {"lhs_batch_dims", &A::lhs_batch},
    {"lhs_contracting_dims", &A::lhs_contracting},
    {"rhs_batch_dims", &A::rhs_batch},
    {"rhs_contracting_dims", &A::rhs_contracting},
    {"lhs_ragged_dims", &A::lhs_ragged},
    {"rhs_group_dims", &A::rhs_group},
    {"epsilon", kEpsilon},
    {"feature_index", &A::feature_index},
    {"operand_precision", kPrecision},
    {"algorithm", kAlgorithm},
    {"dynamic_slice_sizes", &A::sizes},
    {"offset_dims", &A::window_dims},
    {"collapsed_slice_dims", &A::collapsed_dims},
    {"start_index_map", &A::index_map},
    {"operand_batching_dims", &A::operand_batch},
    {"start_indices_batching_dims", &A::index_batch},
    {"slice_sizes", &A::sizes},
    {"update_window_dims", &A::window_dims},
    {"inserted_window_dims", &A::collapsed_dims},
    {"scatter_dims_to_operand_dims", &A::index_map},
    {"input_batching_dims", &A::operand_batch},
    {"scatter_indices_batching_dims", &A::index_batch},
    {"index_vector_dim", &A::index_vector_dim},
    {"channel_id", &A::channel},
    {"replica_groups", kGroups},
    {"source_target_pairs", kGroups},
    {"use_global_device_ids", &A::global_ids},
    {"k", &A::k},
    {"largest", &A::largest},
    {"exponent_bits", &A::exponent_bits},
    {"mantissa_bits", &A::mantissa_bits},
    {"lower", &A::lower},
    {"left_side", &A::left_side},
    {"unit_diagonal", &A::unit_diagonal},
    {"transpose_a", kTransposeA},
    {"fft_type", kFftType},
    {"fft_length", &A::sizes},
    {"distribution", kDistribution},
    {"inferred_dimension", &A::inferred_dimension},
    {"custom_call_target", &A::target},
    {"backend_config", &A::backend_config},
    {"message", &A::message},
});

// They guide XLA's choice of layout, schedule, place or method, or hold notes for tools. Sorts here
// are always stable, and functions as accurate as they can be.
constexpr auto kHarmless = std::to_array<absl::string_view>({"api_version",
                                                             "async_execution_thread",
                                                             "backend_config",
                                                             "constrain_layout",
                                                             "control-predecessors",
                                                             "convolution_kind",
                                                             "cross_program_prefetch_index",
                                                             "custom_call_has_side_effect",
                                                             "domain",
                                                             "frontend_attributes",
                                                             "indices_are_sorted",
                                                             "is_composite",
                                                             "is_stable",
                                                             "kind",
                                                             "metadata",
                                                             "mode",
                                                             "operand_layout_constraints",
                                                             "origin",
                                                             "output_to_operand_aliasing",
                                                             "parameter_replication",
                                                             "result_accuracy",
                                                             "schedule",
                                                             "sharding",
                                                             "statistics",
                                                             "unique_indices"});

void Read(Lexer& lexer, Ints& field) { field = lexer.Integers(); }
void Read(Lexer& lexer, int64_t& field) { field = lexer.Integer(); }
void Read(Lexer& lexer, bool& field) { field = Choice<2>(lexer, {"false", "true"}) == 1; }
void Read(Lexer& lexer, std::string& field) {
  field = lexer.Peek() == '"' ? lexer.String() : std::string(lexer.SkipValue());
}

std::string Text(const Ints& field) { return Braced(field); }
std::string Text(int64_t field) { return absl::StrCat(field); }
std::string Text(bool field) { return field ? "true" : "false"; }
std::string Text(const std::string& field) { return "\"" + absl::CEscape(field) + "\""; }

}  // namespace

std::vector<AttributeUse> ParseAttributeUses(absl::string_view list) {
  std::vector<AttributeUse> uses;
  for (absl::string_view name : absl::StrSplit(list, ' ', absl::SkipEmpty())) {
    const bool optional = absl::ConsumeSuffix(&name, "?");
    uses.push_back({name, !optional});
  }
  return uses;
}

bool IsHarmlessAttribute(absl::string_view name) {
  return std::ranges::find(kHarmless, name) != kHarmless.end();
}

void ParseAttribute(absl::string_view name, Lexer& lexer, Attributes& attrs) {
  const auto* spelling = std::ranges::find(kSpellings, name, &Spelling::name);
  if (spelling == kSpellings.end()) return lexer.Fail("unknown attribute " + Quoted(name));
  const auto read = [&]<class Field>(Field field) {
    if constexpr (std::is_same_v<Field, Custom>) {
      field.parse(lexer, attrs);
    } else {
      Read(lexer, attrs.*field);
    }
  };
  std::visit(read, spelling->field);
}

std::string AttributesText(const Instruction& instruction) {
  const Attributes& attrs = instruction.attrs();
  const Attributes defaults;
  std::string text;
  for (const AttributeUse& use : ParseAttributeUses(DefinitionOf(instruction.opcode).attributes)) {
    const auto* spelling = std::ranges::find(kSpellings, use.name, &Spelling::name);
    if (spelling == kSpellings.end()) continue;  // It names a computation.
    // XLA wants a scalar's broadcast to say that it has no dimensions.
    const bool always = use.required || instruction.opcode == Opcode::kBroadcast;
    const auto print = [&]<class Field>(Field field) -> std::string {
      if constexpr (std::is_same_v<Field, Custom>) {
        return field.print(attrs);
      } else {
        return always || attrs.*field != defaults.*field ? Text(attrs.*field) : "";
      }
    };
    const std::string value = std::visit(print, spelling->field);
    if (!value.empty()) absl::StrAppend(&text, ", ", use.name, "=", value);
  }
  return text;
}

}  // namespace tpusim
