#include "sim/formats/npy.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tpusim;
  // A file of one-byte elements can be read as any of the types that NumPy lacks.
  for (DType expected : kAllTypes) {
    if (IsUntypedInNpy(expected))
      fuzz::ReadEveryElement(ParseNpy(fuzz::File(data, size), expected));
  }
  return 0;
}
