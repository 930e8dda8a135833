// NumPy's .npy format.
#pragma once

#include <string>

#include "ops/tensor/tensor.h"
#include "sim/io/atomic_file.h"

namespace tpusim {

bool IsNpy(const Bytes& file);

// Takes every version, either byte order and Fortran order. `|V2` is bf16.
absl::StatusOr<Tensor> ParseNpy(const Bytes& file, std::optional<DType> expected = std::nullopt);

// NumPy writes all of ml_dtypes' one-byte types as `|V1`. Such a file has the `expected` type.
bool IsUntypedInNpy(DType type);

// What comes before the elements.
std::string NpyHeader(const Shape& shape);

// Whole, but not yet in its place.
absl::StatusOr<AtomicFile> DraftNpy(const std::string& path, const Tensor& tensor);
absl::Status WriteNpy(const std::string& path, const Tensor& tensor);

// The elements at `offset`, checked against the file's length. Where they are aligned and in this
// machine's byte order, the tensor shares the file's memory.
absl::StatusOr<Tensor> ElementsAt(const Bytes& file, int64_t offset, const Shape& shape,
                                  bool big_endian = false);

}  // namespace tpusim
