# One test binary for each layer, from every source file in its folder.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cc)
add_library(tpusim_test_support STATIC ${support_sources})
target_link_libraries(tpusim_test_support PUBLIC tpusim_runtime GTest::gmock)
precompile_common_headers(tpusim_test_support <gmock/gmock.h>)

foreach(layer ops runtime sim)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${layer}/*.cc)
  add_executable(${layer}_test ${sources})
  target_link_libraries(${layer}_test PRIVATE tpusim_test_support tpusim_${layer} GTest::gmock_main)
  target_compile_definitions(${layer}_test PRIVATE TPUSIM_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  # Tests are many lines that run once, so optimising them would only slow the build.
  target_compile_options(${layer}_test PRIVATE -O0)
  precompile_common_headers(${layer}_test <gmock/gmock.h>)
  add_test(NAME ${layer} COMMAND ${layer}_test --gtest_brief=1)
endforeach()

target_link_libraries(runtime_test PRIVATE hwy::hwy)

# Under AVX2, oneDNN's bits depend on how a product is split, which they may not do natively.
add_test(NAME runtime_under_avx2 COMMAND runtime_test --gtest_brief=1 --gtest_filter=Determinism.*)
set_tests_properties(runtime_under_avx2 PROPERTIES ENVIRONMENT DNNL_MAX_CPU_ISA=AVX2)

add_test(NAME scenarios COMMAND tpusim test ${PROJECT_SOURCE_DIR}/scenarios)

if(TPUSIM_MPI)
  add_test(NAME mpi COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/mpi_test.sh $<TARGET_FILE:tpusim>)
endif()

if(TPUSIM_SANITIZE MATCHES "fuzzer-no-link")
  add_subdirectory(fuzz)
endif()
