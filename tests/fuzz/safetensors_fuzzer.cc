#include "sim/formats/archive.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tpusim;
  const auto archive = OpenSafetensors(fuzz::File(data, size));
  if (!archive.ok()) return 0;
  for (const std::string& key : (*archive)->keys())
    fuzz::ReadEveryElement((*archive)->Read(key, {}));
  return 0;
}
