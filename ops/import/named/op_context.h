// What the lowering of one named op works with, and the table that lists the ops.
#pragma once

#include "ops/builder/builder.h"
#include "ops/import/named/named_ops.h"

namespace tpusim {

class OpContext {
 public:
  using Input = std::variant<Value, Number>;

  // `everyone` is one group of all replicas. The program uses results below `wanted_results`.
  OpContext(Builder& builder, const NamedOp& op, std::vector<Input> inputs,
            const CoreLists& everyone, int64_t wanted_results)
      : b(builder),
        everyone(everyone),
        wanted_results(wanted_results),
        op_(op),
        inputs_(std::move(inputs)) {}

  Builder& b;
  const CoreLists& everyone;
  const int64_t wanted_results;
  Values results;

  // A number becomes a scalar of `number_type`.
  Value input(int i = 0, DType number_type = DType::kF32) const;

  // The inputs from `first` on, which must have one type. Numbers take it.
  absl::StatusOr<Values> InputsOfOneType(int first = 0) const;

  bool has(const std::string& attribute) const { return op_.attributes.contains(attribute); }

  template <class T>
  T Get(const std::string& attribute, T otherwise = {}) const {
    return has(attribute) ? std::get<T>(op_.attributes.at(attribute)) : otherwise;
  }

  // Axes count from the end if they are negative. A list that is not given holds every axis.
  absl::StatusOr<int64_t> Axis(const std::string& attribute, int rank, int64_t otherwise) const;
  absl::StatusOr<Ints> Axes(const std::string& attribute, int rank) const;

  // A list with an entry for each dimension of `x`.
  template <class List>
  absl::StatusOr<List> ByDimension(const std::string& attribute, Value x) const {
    List list = Get<List>(attribute);
    REQUIRE(std::ssize(list) == x.rank(), attribute, " needs an entry for each dimension of ",
            x.shape().ToString(), ", and has ", list.size());
    return list;
  }

  // These give x, or an error: now if both sizes are fixed, else on the replica where the test
  // fails. In the message $0 is `size` and $1 is `other`.
  Value RequireEqual(Value x, const Size& size, const Size& other,
                     const std::string& message) const;
  Value RequireAtLeast(Value x, const Size& size, const Size& other,
                       const std::string& message) const;

  absl::Status Result(Value value) {
    results.push_back(value);
    return b.status();
  }

 private:
  Value Require(Value x, const Size& size, Direction direction, const Size& other,
                const std::string& message) const;

  const NamedOp& op_;
  std::vector<Input> inputs_;
};

// The element types that an op takes.
enum class Accepts : uint8_t { kAnyType, kNumbers, kFloats, kPreds };

struct NamedOpDef {
  absl::string_view name;
  int inputs;  // kAnyArity: one or more.
  Accepts accepts;
  std::vector<AttributeSpec> attributes;
  absl::Status (*lower)(OpContext&);
};

using NamedOpDefs = std::vector<NamedOpDef>;

inline constexpr bool kRequired = true;

NamedOpDefs NamedCollectiveOps();
NamedOpDefs NamedElementwiseOps();
NamedOpDefs NamedPadOps();
NamedOpDefs NamedProductOps();
NamedOpDefs NamedReductionOps();
NamedOpDefs NamedShapeOps();
NamedOpDefs NamedWindowOps();

// Sums of 16-bit floats are kept in f32, as TensorFlow keeps them.
inline DType SumType(DType type) { return IsFloat(type) ? LaneType(type) : type; }

}  // namespace tpusim
