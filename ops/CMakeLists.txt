# One core's worth: tensors, HLO, analyses, kernels and named ops. No files, JSON or threads.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
add_library(tpusim_ops STATIC ${sources})
target_include_directories(tpusim_ops PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(tpusim_ops
  PUBLIC absl::flat_hash_map absl::flat_hash_set absl::function_ref absl::inlined_vector absl::statusor
         absl::str_format absl::strings
  PRIVATE Eigen3::Eigen hwy::hwy hwy::hwy_contrib ${DNNL_LIBRARY} ${GOMP_LIBRARY} ${SLEEF_LIBRARY})
precompile_common_headers(tpusim_ops)

# Loops that must vectorise. Nothing here reads errno or floating-point exceptions.
set(vector_options -fopenmp-simd -fno-math-errno -fno-trapping-math)
if(CMAKE_BUILD_TYPE STREQUAL "Release" AND NOT TPUSIM_SANITIZE)
  list(APPEND vector_options -O3)
endif()
set_source_files_properties(
  cpu/copy/interleave.cc cpu/copy/tile_copy.cc cpu/gemm/convolution.cc cpu/gemm/gemm.cc cpu/gemm/gemm_shortcuts.cc
  cpu/gemm/gemm_tiles.cc cpu/gemm/narrow_gemm.cc cpu/indexing.cc cpu/linalg/triangular_solve.cc cpu/loop/lanes.cc
  cpu/loop/loop_program.cc cpu/loop/transcendental.cc cpu/random.cc cpu/sort.cc cpu/window.cc
  tensor/view.cc
  PROPERTIES COMPILE_OPTIONS "${vector_options}" SKIP_PRECOMPILE_HEADERS ON)

# Otherwise each product of two complex numbers tests for infinities, which no transform survives.
set_source_files_properties(cpu/fft.cc PROPERTIES SKIP_PRECOMPILE_HEADERS ON
  COMPILE_OPTIONS "${vector_options};$<$<CXX_COMPILER_ID:GNU>:-fcx-limited-range>")

# Eigen's templates take long to compile, and gain little from more than this.
set_source_files_properties(cpu/linalg/factorizations.cc
  PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1> SKIP_PRECOMPILE_HEADERS ON)
