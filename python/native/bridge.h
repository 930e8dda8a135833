// How tensors, errors and Ctrl-C cross between C++ and Python.
#pragma once

#include <nanobind/nanobind.h>

#include <atomic>
#include <functional>
#include <stdexcept>
#include <string>

#include "ops/tensor/tensor.h"
#include "runtime/exec/pod.h"

namespace tpusim::python {

struct Error : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Deadlock : Error {
  using Error::Error;
};

void ThrowIfError(const absl::Status& status);

template <class T>
T ValueOrThrow(absl::StatusOr<T> result) {
  ThrowIfError(result.status());
  return *std::move(result);
}

// Shares the memory of a C-contiguous, aligned array, and keeps the array alive.
Tensor Borrow(nanobind::handle array, DType type);

// (NumPy's name for the type, the shape, the bytes), with the tensor's own memory.
nanobind::tuple Lend(const Tensor& tensor);

// For PodOptions. `host` is a tpusim._host.Host, and must outlive the result.
HostCallback AsHostCallback(nanobind::handle host);

// Runs `work` without the GIL. On Ctrl-C it sets the flag, waits for `work` to give up, and raises.
void RunInterruptibly(const std::function<absl::Status(const std::atomic<bool>& cancelled)>& work);

}  // namespace tpusim::python
