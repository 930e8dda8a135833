// TensorFlow's ops by name. None has a kernel of its own: each is lowered to HLO.
#pragma once

#include <map>
#include <string>
#include <variant>
#include <vector>

#include "ops/ir/module.h"

namespace tpusim {

// The kinds of attribute, in the order of AttributeValue's alternatives. Where a list of integers
// is wanted, users may write one integer.
enum class AttributeKind : uint8_t {
  kBool,
  kInt,
  kNumber,
  kString,
  kType,
  kInts,
  kIntLists,
  kTensor
};
using AttributeValue =
    std::variant<bool, int64_t, Number, std::string, DType, Ints, std::vector<Ints>, Tensor>;

struct AttributeSpec {
  absl::string_view name;
  AttributeKind kind;
  bool required = false;
};

struct NamedOp {
  std::string name;
  std::string op;
  // "x", "top:1", or a number that takes the other operand's type.
  std::vector<std::variant<std::string, Number>> inputs;
  std::map<std::string, AttributeValue> attributes;
};

// What an op accepts. An unknown op is an error that offers the nearest name.
absl::StatusOr<std::vector<AttributeSpec>> AttributesOf(absl::string_view op);

struct NamedInput {
  std::string name;
  Shape shape;  // As padded, with its ragged dimensions marked as bounded.
  // By dimension: its name in the scenario, or empty. Equal names promise equal real sizes.
  std::vector<std::string> dim_names;
};

// The program takes the padded inputs, then an s32[] real size for each ragged dimension in order,
// and gives `outputs`. The ops may come in any order.
absl::StatusOr<Module> LowerNamedOps(absl::Span<const NamedInput> inputs,
                                     absl::Span<const NamedOp> ops,
                                     absl::Span<const std::string> outputs, int64_t replicas);

}  // namespace tpusim
