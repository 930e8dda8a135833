// Random bytes seldom get past a text parser, so most mutations swap whole words. Swapping a size
// or a type everywhere keeps a program consistent, and so takes it on into the compiler and
// kernels.
#include <algorithm>
#include <cstdint>
#include <random>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "ops/tensor/dtype.h"

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

namespace {

using Words = std::vector<absl::string_view>;

Words TypeNames() {
  Words names;
  for (tpusim::DType type : tpusim::kAllTypes) names.push_back(tpusim::TypeName(type));
  return names;
}

// Each word may stand for any other of its list.
const std::vector<Words>& Alternatives() {
  static const std::vector<Words> lists = {
      absl::StrSplit("0 0 1 1 2 3 4 5 7 8 16 33 100 600 -1 -2 65536 2147483647 4294967296 "
                     "9223372036854775807 -9223372036854775808",
                     ' '),
      TypeNames(),
      absl::StrSplit("FFT IFFT RFFT IRFFT", ' '),
      absl::StrSplit("add subtract multiply divide remainder power maximum minimum and or xor",
                     ' '),
      absl::StrSplit("Sum Mean Max Prod ArgMax Cumsum Softmax Sort Reverse Unpack Squeeze", ' '),
  };
  return lists;
}

bool IsLetter(char c) { return absl::ascii_isalnum(c); }

}  // namespace

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  std::minstd_rand random(seed);
  // Runs of letters and digits, and the runs between them.
  Words words;
  const absl::string_view text(reinterpret_cast<const char*>(data), size);
  for (size_t first = 0, end = 0; first < size; first = end) {
    while (end < size && IsLetter(text[end]) == IsLetter(text[first])) ++end;
    words.push_back(text.substr(first, end - first));
  }
  const size_t kind = random() % (Alternatives().size() + 4);
  const Words& choices = Alternatives()[kind < Alternatives().size() ? kind : 0];
  std::vector<size_t> places;
  for (size_t i = 0; i < words.size(); ++i) {
    if (std::find(choices.begin(), choices.end(), words[i]) != choices.end()) places.push_back(i);
  }
  if (places.empty() || random() % 4 == 0) return LLVMFuzzerMutate(data, size, max_size);
  const size_t chosen = places[random() % places.size()];
  const absl::string_view replacement = choices[random() % choices.size()];
  const bool everywhere = random() % 2 == 0;
  std::string mutated;
  for (size_t i = 0; i < words.size(); ++i) {
    const bool swaps = everywhere ? words[i] == words[chosen] : i == chosen;
    mutated += std::string(swaps ? replacement : words[i]);
  }
  return mutated.copy(reinterpret_cast<char*>(data), max_size);
}
