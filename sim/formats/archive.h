#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ops/tensor/tensor.h"
#include "sim/io/file.h"

namespace tpusim {

// A file of several named tensors.
class Archive {
 public:
  virtual ~Archive() = default;

  virtual std::vector<std::string> keys() const = 0;

  // An unknown key is an error that offers the nearest one. `expected` is as for `ParseNpy`.
  virtual absl::StatusOr<Tensor> Read(const std::string& key, std::optional<DType> expected) = 0;
};

// Stored or compressed. An entry that would unpack to more than `max_bytes` is refused.
absl::StatusOr<std::unique_ptr<Archive>> OpenNpz(Bytes file, int64_t max_bytes);

absl::StatusOr<std::unique_ptr<Archive>> OpenSafetensors(Bytes file);

}  // namespace tpusim
