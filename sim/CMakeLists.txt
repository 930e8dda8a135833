# What users touch: scenarios, file formats, hardware, the analyses and the command line.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cc)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/cli/main.cc ${CMAKE_CURRENT_SOURCE_DIR}/cli/flags.cc)
add_library(tpusim_sim STATIC ${sources})
target_link_libraries(tpusim_sim
  PUBLIC tpusim_runtime nlohmann_json::nlohmann_json
  PRIVATE tpusim_flags ${ZIP_LIBRARY} ${CSV_LIBRARY} Threads::Threads)
precompile_common_headers(tpusim_sim <filesystem> <nlohmann/json_fwd.hpp>)

# CLI11 is slow to optimise and runs once. The linker keeps the first copy of each inline function,
# such as std::string's, so this code is a library of its own that comes after the optimised ones.
add_library(tpusim_flags STATIC cli/flags.cc)
target_include_directories(tpusim_flags SYSTEM PRIVATE ${CLI11_INCLUDE_DIR})
target_compile_definitions(tpusim_flags PRIVATE TPUSIM_VERSION="${PROJECT_VERSION}")
target_compile_options(tpusim_flags PRIVATE -O0)
target_link_libraries(tpusim_flags PRIVATE tpusim_ops nlohmann_json::nlohmann_json)

include(${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
file(GLOB configs CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/configs/*.json)
embed_files(tpusim_sim EmbeddedConfigs ${configs})
embed_files(tpusim_sim EmbeddedLaunchFiles ${CMAKE_CURRENT_SOURCE_DIR}/launch/sitecustomize.py)
set(report ${CMAKE_CURRENT_SOURCE_DIR}/html/report)
embed_files(tpusim_sim EmbeddedReportAssets ${report}.html ${report}.css ${report}.js ${CHART_JS})

add_executable(tpusim cli/main.cc)
target_link_libraries(tpusim PRIVATE tpusim_sim tpusim_launcher)
set_target_properties(tpusim PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
