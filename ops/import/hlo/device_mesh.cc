#include "ops/import/hlo/device_mesh.h"

#include "ops/base/text.h"
#include "ops/ir/module.h"

namespace tpusim {
namespace {

bool CheckCoreCount(Lexer& lexer, IntSpan sizes) {
  const bool positive = std::ranges::all_of(sizes, [](int64_t size) { return size > 0; });
  if (!positive || sizes.size() > kMaxRank || Product(sizes) > kMaxReplicas) {
    lexer.Fail(absl::StrCat(ListText(sizes), " must make 1 to ", kMaxReplicas, " cores"));
  }
  return lexer.ok();
}

// [2,4]T(1,0): the numbers from 0, in that shape, transposed and read out again.
Ints ParseIota(Lexer& lexer, int64_t count) {
  const Ints dims = lexer.Integers("[", "]");
  const Ints order = lexer.Take("T") ? lexer.Integers("(", ")") : Sequence(std::ssize(dims));
  if (!CheckCoreCount(lexer, dims)) return {};
  if (Product(dims) != count || !std::ranges::is_permutation(order, Sequence(std::ssize(dims)))) {
    lexer.Fail(absl::StrCat("this is no arrangement of ", count, " cores"));
    return {};
  }
  return View::Dense(dims).Select(order).AllOffsets();
}

std::vector<Ints> ParseMeshGroups(Lexer& lexer) {
  const DeviceMesh mesh = DeviceMesh::Parse(lexer);
  Ints cores = Sequence(mesh.size());
  if (lexer.Take(",")) {
    lexer.Expect("device_ids");
    lexer.Expect("=");
    const size_t open = lexer.position();
    if (lexer.Take("(") && lexer.Peek() == '[') {
      cores = ParseIota(lexer, mesh.size());
      lexer.Expect(")");
    } else {
      lexer.Rewind(open);
      cores = lexer.Integers("(", ")");
    }
  }
  const View axes = mesh.ParseAxes(lexer);
  if (std::ssize(cores) != mesh.size()) lexer.Fail("device_ids must fill the mesh");
  if (!lexer.ok()) return {};
  std::vector<Ints> groups = mesh.Groups(axes);
  for (Ints& group : groups) group = Pick(cores, group);
  return groups;
}

}  // namespace

DeviceMesh DeviceMesh::Parse(Lexer& lexer) {
  DeviceMesh mesh;
  lexer.List("[", "]", [&] {
    mesh.names_.push_back(lexer.String());
    lexer.Expect("=");
    mesh.sizes_.push_back(lexer.Integer());
  });
  return CheckCoreCount(lexer, mesh.sizes_) ? mesh : DeviceMesh();
}

View DeviceMesh::ParseAxes(Lexer& lexer) const {
  const View whole = View::Dense(sizes_);
  View axes;
  lexer.List("{", "}", [&] {
    if (lexer.Take("?")) return;
    const std::string name = lexer.String();
    const size_t axis = std::ranges::find(names_, name) - names_.begin();
    if (axis == names_.size()) return lexer.Fail("the mesh has no axis " + Quoted(name));
    int64_t before = 1;
    int64_t size = sizes_[axis];
    if (lexer.Take(":")) {
      lexer.List("(", ")", [&] { before = lexer.Integer(); });
      size = lexer.Integer();
    }
    if (!CheckCoreCount(lexer, {before, size}) || sizes_[axis] % (before * size) != 0) {
      return lexer.Fail("this is no part of the axis " + Quoted(name));
    }
    axes.Append(size, whole.strides[axis] * (sizes_[axis] / (before * size)));
  });
  if (axes.rank() > kMaxRank || axes.elements() > size()) lexer.Fail("these axes overlap");
  return lexer.ok() ? axes : View();
}

std::vector<Ints> DeviceMesh::Groups(const View& axes) const {
  std::vector<Ints> groups;
  std::vector<bool> placed(size());
  const Ints members = axes.AllOffsets();
  for (int64_t first = 0; first < size(); ++first) {
    if (placed[first]) continue;
    Ints& group = groups.emplace_back();
    // Overlapping axes list a core twice, which the compiler reports.
    for (int64_t offset : members) placed[group.emplace_back((first + offset) % size())] = true;
  }
  return groups;
}

std::vector<Ints> ParseReplicaGroups(Lexer& lexer) {
  if (lexer.TakeWord("mesh")) return ParseMeshGroups(lexer);
  std::vector<Ints> groups;
  if (lexer.Peek() == '{') {
    lexer.List("{", "}", [&] { groups.push_back(lexer.Integers()); });
    return groups;
  }
  const Ints shape = lexer.Integers("[", "]");
  if (shape.size() != 2) lexer.Fail("expected [groups,members]");
  if (!CheckCoreCount(lexer, shape)) return {};
  lexer.Expect("<=");
  const Ints cores = ParseIota(lexer, Product(shape));
  for (auto first = cores.begin(); first != cores.end(); first += shape[1])
    groups.emplace_back(first, first + shape[1]);
  return groups;
}

}  // namespace tpusim
