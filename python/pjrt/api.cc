// The table of entry points that JAX loads, with errors and events.
#include <cstring>

#include "python/pjrt/handles.h"

namespace tpusim::pjrt {
namespace {

PJRT_Error* Unimplemented(void*) {
  return ErrorOf(absl::UnimplementedError("a simulated TPU does not offer this PJRT call"));
}

void BindErrors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* a) { delete a->error; };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* a) {
    Lend(a->error->status.message(), a->message, a->message_size);
  };
  Bind(api.PJRT_Error_GetCode,
       [](auto& a) { a.code = static_cast<PJRT_Error_Code>(a.error->status.code()); });
}

void BindEvents(PJRT_Api& api) {
  Bind(api.PJRT_Event_Destroy, [](auto& a) { delete a.event; });
  Bind(api.PJRT_Event_IsReady, [](auto& a) { a.is_ready = true; });
  Bind(api.PJRT_Event_Error, [](auto& a) { return a.event->status; });
  Bind(api.PJRT_Event_Await, [](auto& a) { return a.event->status; });
  Bind(api.PJRT_Event_OnReady, [](auto& a) { a.callback(ErrorOf(a.event->status), a.user_arg); });
}

PJRT_Api MakeApi() {
  PJRT_Api api{
      .struct_size = PJRT_Api_STRUCT_SIZE,
      .pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR}};
  // JAX calls most entries without a look at whether they are null.
  const auto fallback = &Unimplemented;
  for (size_t at = offsetof(PJRT_Api, PJRT_Error_Destroy); at < sizeof api; at += sizeof fallback)
    std::memcpy(reinterpret_cast<char*>(&api) + at, &fallback, sizeof fallback);
  Bind(api.PJRT_Plugin_Initialize, [](auto&) {});
  Bind(api.PJRT_Plugin_Attributes, [](auto& a) { a.num_attributes = 0; });
  BindErrors(api);
  BindEvents(api);
  BindClient(api);
  BindBuffers(api);
  BindExecutables(api);
  return api;
}

}  // namespace
}  // namespace tpusim::pjrt

extern "C" [[gnu::visibility("default")]] const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = tpusim::pjrt::MakeApi();
  return &api;
}
