// On a mesh of 4, JAX lowers a shard_map over the rows of x = f32[8,3] to
//
//   local = f32[2,3] custom-call(x), custom_call_target="xla.sdy.GlobalToLocalShape"
//   part = f32[2,3] call(local)
//   y = f32[8,3] custom-call(part), custom_call_target="xla.sdy.LocalToGlobalShape"
//
// This pass leaves `part = call(x)`, with x = f32[2,3]. Code outside the shard_map runs on every
// core, and gathers the arrays that it needs whole.
#include "absl/strings/match.h"
#include "ops/builder/builder.h"
#include "ops/defs/custom_calls.h"
#include "ops/import/hlo/device_mesh.h"
#include "runtime/passes/passes.h"

namespace tpusim {
namespace {

constexpr absl::string_view kCompileInstead =
    "; export compile().as_text() instead, which XLA has partitioned";

// For each dimension of an array, the mesh axes that it is split over.
struct Sharding {
  DeviceMesh mesh;
  std::vector<View> axes;
};

// What follows `key`, or nothing.
absl::string_view After(absl::string_view text, absl::string_view key) {
  const size_t at = text.find(key);
  return at == absl::string_view::npos ? "" : text.substr(at + key.size());
}

// xla.sdy.in_shardings="#sdy.sharding_per_value<[<@mesh, [{\"i\"}, {}]>, <@mesh, []>]>"
std::vector<Sharding> ParseShardings(absl::string_view attributes, absl::string_view meshes) {
  const std::string text = Lexer(After(attributes, "_shardings=")).String();
  Lexer lexer(After(text, "sharding_per_value<"));
  std::vector<Sharding> shardings;
  lexer.List("[", "]", [&] {
    Sharding& sharding = shardings.emplace_back();
    lexer.Expect("<");
    if (lexer.Take("@")) {
      const std::string definition = absl::StrCat(lexer.Name(), " = #sdy.mesh<");
      const absl::string_view first = After(meshes, "{" + definition);
      Lexer mesh_text(first.empty() ? After(meshes, " " + definition) : first);
      sharding.mesh = DeviceMesh::Parse(mesh_text);
    } else {
      lexer.Expect("mesh<");
      sharding.mesh = DeviceMesh::Parse(lexer);
      lexer.Expect(">");
    }
    lexer.Expect(",");
    lexer.List("[", "]", [&] { sharding.axes.push_back(sharding.mesh.ParseAxes(lexer)); });
    while (lexer.Take(",")) {  // replicated={...}, unreduced={...}
      lexer.Name();
      lexer.Expect("=");
      sharding.mesh.ParseAxes(lexer);
    }
    lexer.Expect(">");
  });
  return lexer.ok() ? shardings : std::vector<Sharding>();
}

class Localizer {
 public:
  explicit Localizer(Module& module) : module_(module) {}

  absl::Status Run() {
    if (!HoldsBoundary(*module_.entry)) return absl::OkStatus();
    module_.awaits_partitioning = false;
    Builder flat;
    ASSIGN_OR_RETURN(
        const ComputationPtr entry,
        flat.Finish(Surface(*module_.entry, flat.ParametersLike(*module_.entry), flat)));
    ValueMap<Placed> placed(*entry);
    PlaceParameters(*entry, placed);
    for (const Instruction& op : entry->instructions()) {
      if (op.opcode == Opcode::kParameter) continue;
      b_.set_origin(op.origin);
      if (IsBoundary(op)) {
        Cross(op, placed);
        continue;
      }
      Values operands;
      const bool is_manual =
          op.opcode == Opcode::kCall && !op.operands.empty() && Enters(*op.operands[0].instruction);
      for (Value operand : op.operands)
        operands.push_back(is_manual ? placed[operand].value
                                     : Whole(placed[operand], operand.shape()));
      const Values results = b_.Copy(op, operands);
      for (Value result : op.results()) placed[result].value = results[result.index];
    }
    Values results;
    for (Value result : entry->results) results.push_back(placed[result].value);
    ASSIGN_OR_RETURN(module_.entry, b_.Finish(results));
    return absl::OkStatus();
  }

 private:
  // A core's own part of an array, or all of it.
  struct Placed {
    Value value;
    std::optional<Sharding> sharding;
  };

  static bool Enters(const Instruction& op) {
    return CustomCallOf(op) == CustomCall::kEnterShardMap;
  }
  static bool IsBoundary(const Instruction& op) {
    return Enters(op) || CustomCallOf(op) == CustomCall::kLeaveShardMap;
  }

  bool HoldsBoundary(const Computation& computation) {
    if (!computation.Contains(Opcode::kCustomCall)) return false;
    if (const auto known = holds_.find(&computation); known != holds_.end()) return known->second;
    const bool holds = std::ranges::any_of(computation.instructions(), [&](const Instruction& op) {
      return IsBoundary(op) || std::ranges::any_of(op.called, [&](const ComputationPtr& callee) {
               return HoldsBoundary(*callee);
             });
    });
    return holds_[&computation] = holds;
  }

  // Inlines the calls, such as an outer jit, that the boundaries lie in, and drops the annotations
  // between them.
  Values Surface(const Computation& computation, ValueSpan arguments, Builder& flat) {
    ValueMap<Value> map(computation);
    map.Set(computation.parameters, arguments);
    for (const Instruction& op : computation.instructions()) {
      if (op.opcode == Opcode::kParameter) continue;
      if (CustomCallOf(op) == CustomCall::kAnnotation) {
        map.Set(op.results(), map.Get(op.operands));
        continue;
      }
      const bool holds = std::ranges::any_of(
          op.called, [&](const ComputationPtr& callee) { return HoldsBoundary(*callee); });
      if (holds && op.opcode != Opcode::kCall)
        flat.Fail(Invalid(op.Describe(), " has a shard_map inside", kCompileInstead));
      map.Set(op.results(), holds && flat.ok() ? Surface(*op.called[0], map.Get(op.operands), flat)
                                               : flat.Copy(op, map.Get(op.operands)));
    }
    return map.Get(computation.results);
  }

  std::vector<Sharding> ShardingsOf(const Instruction& boundary) {
    std::vector<Sharding> shardings =
        ParseShardings(boundary.attrs().frontend_attributes, module_.frontend_attributes);
    for (const Sharding& sharding : shardings)
      module_.partition_count = std::max(module_.partition_count, sharding.mesh.size());
    shardings.resize(boundary.operands.size());
    return shardings;
  }

  // A parameter has the shape in which it first enters a shard_map.
  void PlaceParameters(const Computation& entry, ValueMap<Placed>& placed) {
    ValueMap<std::optional<Shape>> local(entry);
    for (const Instruction& op : entry.instructions()) {
      if (!Enters(op) || op.operands.size() != op.shapes.size()) continue;
      const std::vector<Sharding> shardings = ShardingsOf(op);
      for (size_t i = 0; i < op.operands.size(); ++i) {
        const Value operand = op.operands[i];
        if (operand->opcode != Opcode::kParameter || local[operand]) continue;
        local[operand] = op.shapes[i];
        placed[operand].sharding = shardings[i];
      }
    }
    const std::vector<bool> live = entry.Live();
    for (int i = 0; i < std::ssize(entry.parameters); ++i) {
      const Value parameter = entry.parameters[i];
      if (!local[parameter] && !live[parameter->id]) module_.shapeless_parameters.push_back(i);
      b_.set_origin(parameter->origin);
      placed[parameter].value = b_.Parameter(local[parameter].value_or(parameter.shape()));
    }
  }

  void Cross(const Instruction& boundary, ValueMap<Placed>& placed) {
    if (boundary.operands.size() != boundary.shapes.size())
      b_.Fail(Invalid("needs a result for each operand"));
    const std::vector<Sharding> shardings = ShardingsOf(boundary);
    for (Value result : boundary.results()) {
      if (!b_.ok()) {
        placed[result].value = b_.Fail(b_.status());
        continue;
      }
      const Value operand = boundary.operands[result.index];
      const Sharding& sharding = shardings[result.index];
      Placed& out = placed[result] = {placed[operand].value, sharding};
      const auto same_walk = [](const View& a, const View& b) {
        return a.AllOffsets() == b.AllOffsets();
      };
      const bool arrives_split =
          placed[operand].sharding && out.value.dims() == result.dims() &&
          std::ranges::equal(placed[operand].sharding->axes, sharding.axes, same_walk);
      if (Enters(boundary) && !arrives_split) {
        out.value = OwnPart(Whole(placed[operand], operand.shape()), sharding, result.shape());
      }
    }
  }

  bool CanReshard(Value x, const Sharding& sharding) {
    if (std::ssize(sharding.axes) != x.rank())
      b_.Fail(Invalid("works on a whole array outside its shard_map", kCompileInstead));
    return b_.ok();
  }

  // Code outside the shard_map runs on every core, on whole arrays.
  Value Whole(const Placed& placed, const Shape& whole) {
    Value x = placed.value;
    if (x.dims() == whole.dims || !placed.sharding || !CanReshard(x, *placed.sharding)) return x;
    for (int d = 0; d < x.rank(); ++d) {
      const View& axes = placed.sharding->axes[d];
      if (axes.elements() == 1) continue;
      x = b_.Op(Opcode::kAllGather, {x},
                {.dimensions = {d},
                 .groups = CoreLists(placed.sharding->mesh.Groups(axes)),
                 .global_ids = true});
    }
    return x;
  }

  Value OwnPart(Value x, const Sharding& sharding, const Shape& part) {
    if (x.dims() == part.dims || !CanReshard(x, sharding) || part.rank() != x.rank()) return x;
    const Value core = b_.Convert(b_.Op(Opcode::kCoreId, {}), DType::kS32);
    Values operands{x};
    for (int d = 0; d < x.rank(); ++d) {
      Value position = b_.Int(0);
      const View& axes = sharding.axes[d];
      for (int a = 0; a < axes.rank(); ++a) {
        const Value along =
            b_.Op(Opcode::kRemainder,
                  {b_.Op(Opcode::kDivide, {core, b_.Int(axes.strides[a])}), b_.Int(axes.dims[a])});
        position = b_.Op(Opcode::kAdd,
                         {b_.Op(Opcode::kMultiply, {position, b_.Int(axes.dims[a])}), along});
      }
      operands.push_back(b_.Op(Opcode::kMultiply, {position, b_.Int(part.dims[d])}));
    }
    return b_.Op(Opcode::kDynamicSlice, operands, {.sizes = Join({part.dims})});
  }

  Module& module_;
  Builder b_;
  absl::flat_hash_map<const Computation*, bool> holds_;
};

}  // namespace

absl::Status LocalizeShardMap(Module& module, const PassContext& /*context*/) {
  return Localizer(module).Run();
}

}  // namespace tpusim
