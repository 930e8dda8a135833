# Many cores: the padder, the compiler, cores and collectives. No files or JSON.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(FILTER sources EXCLUDE REGEX "/runtime/mpi/")
add_library(tpusim_runtime STATIC ${sources})
target_link_libraries(tpusim_runtime PUBLIC tpusim_ops PRIVATE Boost::headers Threads::Threads)
precompile_common_headers(tpusim_runtime)

# Apart, so that only the executable depends on MPI.
add_library(tpusim_launcher STATIC mpi/launcher.cc)
target_link_libraries(tpusim_launcher PUBLIC tpusim_runtime)
if(TPUSIM_MPI)
  target_compile_definitions(tpusim_launcher PRIVATE TPUSIM_MPI)
  target_link_libraries(tpusim_launcher PRIVATE MPI::MPI_CXX)
endif()
