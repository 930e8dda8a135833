# libFuzzer targets. They need Clang, and TPUSIM_SANITIZE with fuzzer-no-link; see .ci/fuzz.
foreach(format graph_def hlo npy safetensors scenario)
  add_executable(${format}_fuzzer ${format}_fuzzer.cc)
  target_link_libraries(${format}_fuzzer PRIVATE tpusim_sim)
  target_link_options(${format}_fuzzer PRIVATE -fsanitize=fuzzer)
  list(APPEND fuzzers ${format}_fuzzer)
endforeach()
add_custom_target(fuzzers DEPENDS ${fuzzers})

foreach(format graph_def hlo scenario)
  target_sources(${format}_fuzzer PRIVATE text_mutator.cc)
endforeach()
