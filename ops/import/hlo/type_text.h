// Types and literals in HLO text, where they can be tuples.
#pragma once

#include "ops/import/hlo/lexer.h"
#include "ops/ir/module.h"

namespace tpusim {

// An array, or a tuple of types. A token is an empty tuple.
struct TypeTree {
  bool is_tuple = false;
  Shape shape;
  Layout layout;
  std::vector<TypeTree> elements;
  int first_leaf = 0;  // Among the arrays of the enclosing tuple.
  int leaf_count = 1;

  std::vector<const TypeTree*> Leaves() const;
  Shapes LeafShapes() const;
};

// An element type that tpusim lacks is read as f32 and reported in `unsupported`, so that the
// caller can go on to find the source line.
TypeTree ParseTypeTree(Lexer& lexer, absl::Status& unsupported, int depth = 0);

// A tensor for each array of the type.
Tensors ParseLiteral(Lexer& lexer, const TypeTree& type);

}  // namespace tpusim
