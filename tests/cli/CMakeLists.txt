add_library(cli_faulty_plugin MODULE faulty_plugin.c)
target_link_libraries(cli_faulty_plugin PRIVATE kernelyard::headers)
set_target_properties(cli_faulty_plugin PROPERTIES
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

ky_add_test(cli
  SOURCES commands_test.cpp device_test.cpp files_test.cpp timeit_test.cpp workload_test.cpp
  LIBRARIES ky_test_support kernelyard_workload
  DEFINITIONS CLI_PATH="$<TARGET_FILE:kernelyard_cli>"
              FAULTY_PLUGIN_PATH="$<TARGET_FILE:cli_faulty_plugin>"
              SHAPES_PATH="${PROJECT_SOURCE_DIR}/bench/shapes"
              TOY_PATH="$<TARGET_FILE:toy>"
  DEPENDS kernelyard_cli cli_faulty_plugin toy)

if(KERNELYARD_BENCH)
  target_compile_definitions(cli_test PRIVATE BENCH_PATH="$<TARGET_FILE:kernelyard-bench>"
    BUILD_PATH="${PROJECT_BINARY_DIR}" BUNDLER_PATH="${PROJECT_SOURCE_DIR}/scripts/gpu-bundle.sh")
  add_dependencies(cli_test kernelyard-bench kernelyard-bench-portable)
endif()
