// The ways in which HLO text lists cores.
#pragma once

#include <string>
#include <vector>

#include "ops/import/hlo/lexer.h"
#include "ops/tensor/view.h"

namespace tpusim {

// Cores in a grid with named axes.
class DeviceMesh {
 public:
  // ['x'=4,'y'=2], in either kind of quotes.
  static DeviceMesh Parse(Lexer& lexer);

  // {'x','y':(2)2}, where the second is the part of 'y' that has size 2 and 2 parts before it. The
  // result steps through the positions that differ along these axes alone.
  View ParseAxes(Lexer& lexer) const;

  int64_t size() const { return Product(sizes_); }

  // The groups of positions that differ only along `axes`.
  std::vector<Ints> Groups(const View& axes) const;

 private:
  std::vector<std::string> names_;
  Ints sizes_;
};

// {{0,1},{2,3}}, or [2,2]<=[4], or mesh['x'=2,'y'=2] {'y'}.
std::vector<Ints> ParseReplicaGroups(Lexer& lexer);

}  // namespace tpusim
