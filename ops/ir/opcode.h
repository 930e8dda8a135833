#pragma once

#include <array>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"

namespace tpusim {

enum class OpClass : uint8_t {
  kElementwise,
  kView,        // Reads its first operand through other strides.
  kCollective,  // Needs other cores.
  kOther,
};

inline constexpr int kAnyArity = -1;

// X(enumerator, name, operand count, class). The last four are tpusim's own: plain HLO cannot say
// all that ragged programs and the compiler need. All else about an opcode is in its `OpDef`.
#define TPUSIM_OPCODES(X)                                             \
  X(kAbs, "abs", 1, kElementwise)                                     \
  X(kAcos, "acos", 1, kElementwise)                                   \
  X(kAcosh, "acosh", 1, kElementwise)                                 \
  X(kAdd, "add", 2, kElementwise)                                     \
  X(kAllGather, "all-gather", 1, kCollective)                         \
  X(kAllReduce, "all-reduce", kAnyArity, kCollective)                 \
  X(kAllToAll, "all-to-all", kAnyArity, kCollective)                  \
  X(kAnd, "and", 2, kElementwise)                                     \
  X(kAsin, "asin", 1, kElementwise)                                   \
  X(kAsinh, "asinh", 1, kElementwise)                                 \
  X(kAtan, "atan", 1, kElementwise)                                   \
  X(kAtan2, "atan2", 2, kElementwise)                                 \
  X(kAtanh, "atanh", 1, kElementwise)                                 \
  X(kBatchNormGrad, "batch-norm-grad", 5, kOther)                     \
  X(kBatchNormInference, "batch-norm-inference", 5, kOther)           \
  X(kBatchNormTraining, "batch-norm-training", 3, kOther)             \
  X(kBitcastConvert, "bitcast-convert", 1, kOther)                    \
  X(kBroadcast, "broadcast", 1, kView)                                \
  X(kCall, "call", kAnyArity, kOther)                                 \
  X(kCbrt, "cbrt", 1, kElementwise)                                   \
  X(kCeil, "ceil", 1, kElementwise)                                   \
  X(kCholesky, "cholesky", 1, kOther)                                 \
  X(kClamp, "clamp", 3, kElementwise)                                 \
  X(kClz, "count-leading-zeros", 1, kElementwise)                     \
  X(kCollectiveBroadcast, "collective-broadcast", 1, kCollective)     \
  X(kCollectivePermute, "collective-permute", 1, kCollective)         \
  X(kCompare, "compare", 2, kElementwise)                             \
  X(kComplex, "complex", 2, kElementwise)                             \
  X(kConcatenate, "concatenate", kAnyArity, kOther)                   \
  X(kConditional, "conditional", kAnyArity, kOther)                   \
  X(kConstant, "constant", 0, kOther)                                 \
  X(kConvert, "convert", 1, kElementwise)                             \
  X(kConvolution, "convolution", 2, kOther)                           \
  X(kCopy, "copy", 1, kOther)                                         \
  X(kCos, "cosine", 1, kElementwise)                                  \
  X(kCosh, "cosh", 1, kElementwise)                                   \
  X(kCustomCall, "custom-call", kAnyArity, kOther)                    \
  X(kDivide, "divide", 2, kElementwise)                               \
  X(kDot, "dot", 2, kOther)                                           \
  X(kDynamicReshape, "dynamic-reshape", kAnyArity, kView)             \
  X(kDynamicSlice, "dynamic-slice", kAnyArity, kOther)                \
  X(kDynamicUpdateSlice, "dynamic-update-slice", kAnyArity, kOther)   \
  X(kErf, "erf", 1, kElementwise)                                     \
  X(kExp, "exponential", 1, kElementwise)                             \
  X(kExp2, "exp2", 1, kElementwise)                                   \
  X(kExpm1, "exponential-minus-one", 1, kElementwise)                 \
  X(kFft, "fft", 1, kOther)                                           \
  X(kFloor, "floor", 1, kElementwise)                                 \
  X(kFma, "fma", 3, kElementwise)                                     \
  X(kFusion, "fusion", kAnyArity, kOther)                             \
  X(kGather, "gather", 2, kOther)                                     \
  X(kGetDimensionSize, "get-dimension-size", 1, kOther)               \
  X(kImag, "imag", 1, kElementwise)                                   \
  X(kIota, "iota", 0, kOther)                                         \
  X(kIsFinite, "is-finite", 1, kElementwise)                          \
  X(kLog, "log", 1, kElementwise)                                     \
  X(kLog1p, "log-plus-one", 1, kElementwise)                          \
  X(kLog2, "log2", 1, kElementwise)                                   \
  X(kLogistic, "logistic", 1, kElementwise)                           \
  X(kMap, "map", kAnyArity, kOther)                                   \
  X(kMaximum, "maximum", 2, kElementwise)                             \
  X(kMinimum, "minimum", 2, kElementwise)                             \
  X(kMulhi, "mulhi", 2, kElementwise)                                 \
  X(kMultiply, "multiply", 2, kElementwise)                           \
  X(kNegate, "negate", 1, kElementwise)                               \
  X(kNot, "not", 1, kElementwise)                                     \
  X(kOptBarrier, "opt-barrier", kAnyArity, kOther)                    \
  X(kOr, "or", 2, kElementwise)                                       \
  X(kPad, "pad", 2, kOther)                                           \
  X(kParameter, "parameter", 0, kOther)                               \
  X(kPartitionId, "partition-id", 0, kOther)                          \
  X(kPopcnt, "popcnt", 1, kElementwise)                               \
  X(kPower, "power", 2, kElementwise)                                 \
  X(kRaggedAllToAll, "ragged-all-to-all", 6, kCollective)             \
  X(kRaggedDot, "ragged-dot", 3, kOther)                              \
  X(kReal, "real", 1, kElementwise)                                   \
  X(kReduce, "reduce", kAnyArity, kOther)                             \
  X(kReducePrecision, "reduce-precision", 1, kElementwise)            \
  X(kReduceScatter, "reduce-scatter", 1, kCollective)                 \
  X(kReduceWindow, "reduce-window", kAnyArity, kOther)                \
  X(kRemainder, "remainder", 2, kElementwise)                         \
  X(kReplicaId, "replica-id", 0, kOther)                              \
  X(kReshape, "reshape", 1, kView)                                    \
  X(kReverse, "reverse", 1, kView)                                    \
  X(kRng, "rng", 2, kOther)                                           \
  X(kRngBitGenerator, "rng-bit-generator", 1, kOther)                 \
  X(kRoundAway, "round-nearest-afz", 1, kElementwise)                 \
  X(kRoundEven, "round-nearest-even", 1, kElementwise)                \
  X(kRsqrt, "rsqrt", 1, kElementwise)                                 \
  X(kScatter, "scatter", kAnyArity, kOther)                           \
  X(kSelect, "select", 3, kElementwise)                               \
  X(kSelectAndScatter, "select-and-scatter", 3, kOther)               \
  X(kSetDimensionSize, "set-dimension-size", 2, kView)                \
  X(kShiftLeft, "shift-left", 2, kElementwise)                        \
  X(kShiftRightArithmetic, "shift-right-arithmetic", 2, kElementwise) \
  X(kShiftRightLogical, "shift-right-logical", 2, kElementwise)       \
  X(kSign, "sign", 1, kElementwise)                                   \
  X(kSin, "sine", 1, kElementwise)                                    \
  X(kSinh, "sinh", 1, kElementwise)                                   \
  X(kSlice, "slice", 1, kView)                                        \
  X(kSort, "sort", kAnyArity, kOther)                                 \
  X(kSqrt, "sqrt", 1, kElementwise)                                   \
  X(kSubtract, "subtract", 2, kElementwise)                           \
  X(kTan, "tan", 1, kElementwise)                                     \
  X(kTanh, "tanh", 1, kElementwise)                                   \
  X(kTopK, "topk", 1, kOther)                                         \
  X(kTranspose, "transpose", 1, kView)                                \
  X(kTriangularSolve, "triangular-solve", 2, kOther)                  \
  X(kWhile, "while", kAnyArity, kOther)                               \
  X(kXor, "xor", 2, kElementwise)                                     \
  X(kAllocate, "allocate", kAnyArity, kOther)                         \
  X(kAssert, "assert", kAnyArity, kOther)                             \
  X(kCoreId, "core-id", 0, kOther)                                    \
  X(kDynamicBroadcast, "dynamic-broadcast", kAnyArity, kView)

enum class Opcode : uint8_t {
#define TPUSIM_ENUMERATOR(enumerator, ...) enumerator,
  TPUSIM_OPCODES(TPUSIM_ENUMERATOR)
#undef TPUSIM_ENUMERATOR
};

inline constexpr std::array kAllOpcodes = {
#define TPUSIM_QUALIFIED(enumerator, ...) Opcode::enumerator,
    TPUSIM_OPCODES(TPUSIM_QUALIFIED)
#undef TPUSIM_QUALIFIED
};

absl::string_view OpcodeName(Opcode opcode);
int Arity(Opcode opcode);
OpClass ClassOf(Opcode opcode);
std::optional<Opcode> FindOpcode(absl::string_view name);

inline bool IsReshape(Opcode opcode) {
  return opcode == Opcode::kReshape || opcode == Opcode::kDynamicReshape;
}
inline bool IsBroadcast(Opcode opcode) {
  return opcode == Opcode::kBroadcast || opcode == Opcode::kDynamicBroadcast;
}
inline bool IsControlFlow(Opcode opcode) {
  return opcode == Opcode::kWhile || opcode == Opcode::kConditional;
}

}  // namespace tpusim
