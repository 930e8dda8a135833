#include "python/native/bridge.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <chrono>
#include <future>

#include "sim/text/terminal.h"

namespace tpusim::python {

namespace nb = nanobind;

void ThrowIfError(const absl::Status& status) {
  if (status.ok()) return;
  if (absl::IsAborted(status)) throw Deadlock(PrintableLines(status.message()));
  throw Error(PrintableLines(status.message()));
}

Tensor Borrow(nb::handle array, DType type) {
  const auto release = [](Py_buffer* view) {
    const nb::gil_scoped_acquire gil;
    PyBuffer_Release(view);
    delete view;
  };
  // No format is asked for, because the buffer protocol has none for bfloat16.
  const std::shared_ptr<Py_buffer> view(new Py_buffer{}, release);
  if (PyObject_GetBuffer(array.ptr(), view.get(), PyBUF_ND) != 0) throw nb::python_error();
  const Shape shape(type, Dims(view->shape, view->shape + view->ndim));
  ThrowIfError(shape.Validate());
  if (view->len != shape.bytes()) throw Error("the array is not a " + shape.ToString());
  if (view->len == 0) return Tensor(shape);
  return {shape, Buffer(view, static_cast<std::byte*>(view->buf))};
}

nb::tuple Lend(const Tensor& tensor) {
  const nb::capsule owner(new Tensor(tensor),
                          [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  const nb::ndarray<nb::numpy, uint8_t> bytes(tensor.data(), {tensor.bytes().size()}, owner);
  return nb::make_tuple(std::string(NumpyTypeName(tensor.type())),
                        Ints(tensor.dims().begin(), tensor.dims().end()), bytes);
}

HostCallback AsHostCallback(nb::handle host) {
  return [host](int64_t index, const Tensors& operands,
                absl::Span<const Shape> shapes) -> absl::StatusOr<Tensors> {
    const nb::gil_scoped_acquire gil;
    try {
      nb::list lent;
      nb::list types;
      for (const Tensor& operand : operands) lent.append(Lend(operand));
      for (const Shape& shape : shapes) types.append(std::string(NumpyTypeName(shape.type)));
      Tensors results;
      for (nb::handle array : host(index, lent, types))
        results.push_back(Borrow(array, shapes.at(results.size()).type));
      return results;
    } catch (const std::exception& error) {
      return Invalid("the callback failed\n", error.what());
    }
  };
}

void RunInterruptibly(const std::function<absl::Status(const std::atomic<bool>& cancelled)>& work) {
  std::atomic<bool> cancelled = false;
  std::future<absl::Status> done = std::async(std::launch::async, work, std::cref(cancelled));
  const auto has_ended = [&] {
    const nb::gil_scoped_release others_may_run;
    if (cancelled) done.wait();
    return done.wait_for(std::chrono::milliseconds(50)) == std::future_status::ready;
  };
  while (!has_ended()) cancelled = PyErr_CheckSignals() != 0;
  if (cancelled) throw nb::python_error();
  ThrowIfError(done.get());
}

}  // namespace tpusim::python
