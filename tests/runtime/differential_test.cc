// The compiled plan against the slow evaluator, on random programs. TPUSIM_PROGRAMS and TPUSIM_SEED
// set how many there are and the first seed.
#include "hwy/targets.h"
#include "ops/import/hlo/parser.h"
#include "ops/import/hlo/printer.h"
#include "tests/support/evaluator.h"
#include "tests/support/random_program.h"

namespace tpusim {
namespace {

void CheckProgram(const RandomProgram& program, bool through_text) {
  const TestSettings& settings = program.settings;
  ASSERT_OK_AND_ASSIGN(const ReplicaValues want,
                       Evaluate(program.module, program.arguments, settings.pod.replicas,
                                settings.compile.round_products));
  Module module = program.module;
  if (through_text) {
    ASSERT_OK_AND_ASSIGN(module, ParseModule(PrintModule(module)));
  }
  ASSERT_OK_AND_ASSIGN(const ReplicaValues got, RunOnPod(module, program.arguments, settings));
  EXPECT_TRUE(Agree(got, want));
}

void CheckPrograms(int64_t usual_count) {
  const int64_t first = SettingOr("TPUSIM_SEED", 0);
  const int64_t count = SettingOr("TPUSIM_PROGRAMS", usual_count);
  for (int64_t seed = first; seed < first + count; ++seed) {
    SCOPED_TRACE(absl::StrCat("TPUSIM_SEED=", seed, " TPUSIM_PROGRAMS=1 prints this program"));
    ASSERT_OK_AND_ASSIGN(const RandomProgram program, RandomProgram::Make(seed));
    if (count == 1) std::cout << PrintModule(program.module) << std::flush;
    CheckProgram(program, /*through_text=*/seed % 4 == 0);
  }
}

TEST(Differential, PlansAgreeWithTheEvaluator) { CheckPrograms(400); }

TEST(Differential, SoDoTheKernelsForOlderProcessors) {
  for (const int64_t missing : {HWY_AVX3, HWY_AVX3 | HWY_AVX2}) {
    hwy::DisableTargets(missing);
    CheckPrograms(150);
  }
  hwy::DisableTargets(0);
}

}  // namespace
}  // namespace tpusim
