#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/tensor/tensor.h"

namespace tpusim {

struct SliceDim {
  int64_t start = 0;
  int64_t limit = 0;
  int64_t stride = 1;
  bool operator==(const SliceDim&) const = default;
};

struct PadDim {
  int64_t low = 0;
  int64_t high = 0;
  int64_t interior = 0;
  bool operator==(const PadDim&) const = default;
};

// The size of a dimension after padding, which may be negative.
inline int64_t PaddedSize(int64_t size, const PadDim& pad) {
  return pad.low + size + std::max<int64_t>(size - 1, 0) * pad.interior + pad.high;
}

struct WindowDim {
  int64_t size = 1;
  int64_t stride = 1;
  int64_t low = 0;
  int64_t high = 0;
  int64_t base_dilation = 1;
  int64_t dilation = 1;
  int64_t reversed = 0;
  int64_t same = 0;  // TensorFlow's SAME: `low` and `high` follow from the real size.
  bool operator==(const WindowDim&) const = default;
};

enum class Direction : uint8_t { kEq, kNe, kLt, kLe, kGt, kGe };

// How many bf16 passes a TPU makes over f32 operands: 1, 3 or 6.
enum class Precision : uint8_t { kDefault, kHigh, kHighest };

// Complex to complex and back, and real to half a spectrum and back.
enum class FftType : uint8_t { kFft, kIfft, kRfft, kIrfft };

// What the copy engine, a vector loop or a matrix product makes of a fused computation.
enum class FusionKind : uint8_t { kCopy, kLoop, kDot };

// Lists of cores. They can be as long as a pod, so copies share them.
class CoreLists {
 public:
  CoreLists() = default;
  explicit CoreLists(std::vector<Ints> lists)
      : lists_(std::make_shared<const std::vector<Ints>>(std::move(lists))) {}

  absl::Span<const Ints> lists() const {
    return lists_ ? absl::MakeConstSpan(*lists_) : absl::Span<const Ints>();
  }
  bool operator==(const CoreLists& other) const {
    return lists_ == other.lists_ || lists() == other.lists();
  }

 private:
  std::shared_ptr<const std::vector<Ints>> lists_;
};

// The attributes of every opcode, under XLA's names. Each opcode reads its own few.
struct Attributes {
  Ints dimensions;
  Ints sizes;  // Of a dynamic-slice's or a gather's slices, or an fft's lengths.
  std::vector<SliceDim> slice;
  std::vector<PadDim> padding;
  std::vector<WindowDim> window;
  Tensor literal;

  // compare
  Direction direction = Direction::kEq;
  bool total_order = false;

  // dot and convolution
  Ints lhs_batch, lhs_contracting, rhs_batch, rhs_contracting;
  Ints input_labels;   // The input's batch, feature and spatial dimensions, in that order.
  Ints kernel_labels;  // Output feature, input feature, spatial.
  Ints output_labels;  // Batch, feature, spatial.
  int64_t feature_groups = 1;
  int64_t batch_groups = 1;
  Precision precision = Precision::kDefault;

  // ragged-dot
  Ints lhs_ragged, rhs_group;

  // batch-norm-*
  double epsilon = 0;
  int64_t feature_index = 0;

  // gather and scatter, which mirror each other
  Ints window_dims, collapsed_dims, index_map, operand_batch, index_batch;
  int64_t index_vector_dim = 0;

  // collectives
  CoreLists groups;  // replica_groups, or a permute's (source, target) pairs.
  int64_t channel = -1;
  bool global_ids = false;

  // topk
  int64_t k = 0;
  bool largest = true;

  // reduce-precision
  int64_t exponent_bits = 0;
  int64_t mantissa_bits = 0;

  // cholesky and triangular-solve
  bool lower = false;
  bool left_side = false;
  bool unit_diagonal = false;
  bool transpose_a = false;
  bool conjugate_a = false;

  FftType fft_type = FftType::kFft;
  FusionKind fusion_kind = FusionKind::kLoop;
  int64_t inferred_dimension = -1;  // Of a reshape: the one that takes a bounded size.
  std::string algorithm;            // Of a random generator.
  std::string distribution;         // Of an rng.
  std::string target;               // Of a custom call.
  std::string backend_config;
  std::string frontend_attributes;  // Of a custom call, as in the text.
  std::string message;  // Of an assert; $0, $1... stand for the operands after the condition.

  bool operator==(const Attributes&) const = default;
};

}  // namespace tpusim
