#include "ops/import/hlo/printer.h"
#include "runtime/passes/pipeline.h"
#include "sim/estimate/scenario_estimate.h"
#include "tests/fuzz/fuzz.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace tpusim;
  const absl::StatusOr<Module> module = ImportHlo(fuzz::Text(data, size));
  if (!module.ok()) return 0;
  PrintModule(*module);
  if (fuzz::IsSmall(*module)) EstimateHlo(*module, {}).IgnoreError();
  fuzz::RunIfQuick(*module, module->StatedCores() > 0 ? module->StatedCores() : 2).IgnoreError();
  return 0;
}
