# Parsing these headers is over a third of the build. CMAKE_DISABLE_PRECOMPILE_HEADERS turns this off.
function(precompile_common_headers target)
  target_precompile_headers(${target} PRIVATE
    <absl/strings/str_format.h> <absl/strings/str_join.h> <cmath> <map> <mutex>
    ${PROJECT_SOURCE_DIR}/ops/builder/builder.h ${ARGN})
endfunction()
