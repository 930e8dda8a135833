find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native/bridge.cc native/module.cc)
target_link_libraries(_native PRIVATE tpusim_sim)

install(TARGETS _native LIBRARY DESTINATION tpusim)

# The plug-in of `tpusim launch`. OpenXLA publishes PJRT's header in the wheel xla-cpu-pjrt.
execute_process(COMMAND ${Python_EXECUTABLE} -c "import sys; print(*sys.path, sep=';', end='')"
  OUTPUT_VARIABLE python_path)
find_path(PJRT_INCLUDE_DIR pjrt_c_api.h HINTS ${python_path}
  PATH_SUFFIXES xla_plugins/xla_cpu_pjrt/include DOC "The folder that holds pjrt_c_api.h")
if(PJRT_INCLUDE_DIR)
  file(GLOB sources CONFIGURE_DEPENDS pjrt/*.cc)
  nanobind_add_module(_pjrt STABLE_ABI NB_SUPPRESS_WARNINGS ${sources} native/bridge.cc)
  target_include_directories(_pjrt SYSTEM PRIVATE ${PJRT_INCLUDE_DIR})
  target_compile_definitions(_pjrt PRIVATE TPUSIM_VERSION="${PROJECT_VERSION}")
  target_link_libraries(_pjrt PRIVATE tpusim_sim)
  install(TARGETS _pjrt LIBRARY DESTINATION tpusim/launch)
else()
  message(WARNING "There is no pjrt_c_api.h, so `tpusim launch` will not work; see docs/launch.md")
endif()

if(TPUSIM_PREBUILT)
  # That build's own command needs MPI.
  add_executable(command ../sim/cli/main.cc ../runtime/mpi/launcher.cc)
  target_link_libraries(command PRIVATE tpusim_sim)
  set_target_properties(command PROPERTIES OUTPUT_NAME tpusim)
  install(TARGETS command DESTINATION ${SKBUILD_SCRIPTS_DIR})
elseif(SKBUILD)
  install(TARGETS tpusim DESTINATION ${SKBUILD_SCRIPTS_DIR})
endif()
