// `inspect --after`, which shows the compiler's work.
#include "runtime/exec/dump.h"

#include "tests/sim/scratch_folder.h"

namespace tpusim {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Not;
using DumpTest = ScratchFolder;

constexpr absl::string_view kDumped = R"({
    "inputs": [{"name": "x", "per_replica": [[[1, 2], [3, 4]], [[5, 6], [7, 8]]]}],
    "program": [{"name": "square", "op": "MatMul", "inputs": ["x", "x"]},
                {"name": "total", "op": "CrossReplicaSum", "inputs": ["square"]}]})";

TEST_F(DumpTest, EachPassGivesHloThatReadsBack) {
  for (const std::string& pass : PassNames()) {
    const Ending ending = Tpusim("inspect", std::string(kDumped), {"--after", pass});
    SCOPED_TRACE(pass);
    ASSERT_OK(ImportHlo(ending.out));
    if (pass == "inline") {
      EXPECT_THAT(ending.out, AllOf(HasSubstr("dot("), Not(HasSubstr("reduce-precision"))));
    }
  }
}

TEST_F(DumpTest, ThePlanHasALineForEachThunk) {
  EXPECT_THAT(Tpusim("inspect", std::string(kDumped), {"--after", "plan"}).out,
              AllOf(HasSubstr("core  c0 = feed()"), HasSubstr("contribute(c"),
                    HasSubstr("'total' (CrossReplicaSum)"), HasSubstr("host  end()")));
  EXPECT_THAT(Tpusim("inspect", std::string(kDumped), {"--after", "fuse"}).err,
              AllOf(HasSubstr("no pass 'fuse'"), HasSubstr("simplify")));
}

}  // namespace
}  // namespace tpusim
