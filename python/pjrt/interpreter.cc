// The plug-in is also the extension module tpusim.launch._pjrt, which is how it reaches Python.
#include "python/pjrt/interpreter.h"

#include <nanobind/nanobind.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/native/bridge.h"

namespace tpusim::pjrt {
namespace {

namespace nb = nanobind;

nb::handle partition;
nb::handle script_line;

template <class T>
T Field(nb::handle object, const char* name) {
  return nb::cast<T>(object.attr(name));
}

// Python's names and paths need not be UTF-8.
std::string Text(nb::handle text) {
  const auto bytes = nb::cast<nb::bytes>(text.attr("encode")("utf-8", "backslashreplace"));
  return {bytes.c_str(), bytes.size()};
}

std::string BytesField(nb::handle object, const char* name) {
  const auto bytes = Field<nb::bytes>(object, name);
  return {bytes.c_str(), bytes.size()};
}

absl::StatusOr<std::vector<Port>> PortsFrom(nb::handle ports) {
  std::vector<Port> all;
  for (nb::handle port : ports) {
    ASSIGN_OR_RETURN(const MemoryKind memory, ParseMemoryKind(Text(port.attr("memory"))));
    all.push_back({Field<bool>(port, "is_token"), memory, Field<bool>(port, "is_replicated")});
  }
  return all;
}

FunctionInfo FunctionFrom(nb::handle function) {
  FunctionInfo info{Text(function.attr("name")), Text(function.attr("source")),
                    Field<bool>(function, "is_builtin")};
  for (nb::handle argument : function.attr("arguments")) {
    info.arguments.push_back({Text(argument.attr("name")), Text(argument.attr("dtype")),
                              Field<Ints>(argument, "dims"), Text(argument.attr("sharding"))});
  }
  return info;
}

// The results are copied, because they are dropped under locks where nothing may wait for the GIL.
HostCallback CallbackFrom(nb::object host) {
  const std::shared_ptr<PyObject> owner(host.release().ptr(), [](PyObject* object) {
    if (!nb::is_alive()) return;
    const nb::gil_scoped_acquire gil;
    Py_DECREF(object);
  });
  return [owner, call = python::AsHostCallback(owner.get())](const auto&... arguments) {
    absl::StatusOr<Tensors> results = call(arguments...);
    if (!results.ok()) return results;
    for (Tensor& result : *results) {
      const Tensor borrowed = std::exchange(result, Tensor(result.shape()));
      std::ranges::copy(borrowed.bytes(), result.data<char>());
    }
    return results;
  };
}

int RaiseAgain(void* kept) {
  const std::unique_ptr<nb::python_error> error(static_cast<nb::python_error*>(kept));
  error->restore();
  return -1;
}

// An exception cannot pass through JAX's C++, so the main thread raises it at its next instruction.
void RaiseLater(nb::python_error error) {
  Py_AddPendingCall(RaiseAgain, new nb::python_error(std::move(error)));
}

}  // namespace

absl::StatusOr<Partitioned> Partition(absl::string_view module, absl::string_view options) {
  const nb::gil_scoped_acquire gil;
  try {
    const nb::object made = partition(nb::bytes(module.data(), module.size()),
                                      nb::bytes(options.data(), options.size()));
    Partitioned result{.replicas = Field<int64_t>(made, "replicas"),
                       .device_ids = Field<Ints>(made, "device_ids"),
                       .device_assignment = BytesField(made, "device_assignment"),
                       .optimized_program = BytesField(made, "optimized_program")};
    result.source = {FunctionFrom(made.attr("function")), Text(made.attr("hlo")),
                     std::ssize(result.device_ids)};
    ASSIGN_OR_RETURN(result.source.parameters, PortsFrom(made.attr("parameters")));
    ASSIGN_OR_RETURN(result.source.results, PortsFrom(made.attr("results")));
    result.source.host_callback = CallbackFrom(made.attr("host"));
    return result;
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_ValueError)) return Invalid(Text(nb::str(error.value())));
    if (error.matches(PyExc_Exception)) return absl::InternalError(error.what());
    RaiseLater(std::move(error));
    return absl::CancelledError("the compilation was interrupted");
  }
}

std::string ScriptLine() {
  const nb::gil_scoped_acquire gil;
  try {
    return Text(script_line());
  } catch (nb::python_error& error) {  // From a signal's handler.
    RaiseLater(std::move(error));
    return "";
  }
}

bool ScriptInterrupted() {
  const nb::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() == 0) return false;
  RaiseLater(nb::python_error());
  return true;
}

NB_MODULE(_pjrt, module) {
  // They are kept for good, as the client is.
  module.def("connect", [](nb::object partitioner, nb::object line_finder) {
    partition = partitioner.release();
    script_line = line_finder.release();
  });
}

}  // namespace tpusim::pjrt
