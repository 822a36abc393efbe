# Each target is a program fuzz_NAME. With KERNELYARD_FUZZ, libFuzzer drives it; scripts/fuzz.sh sets
# that up. Without, it is a test that replays corpus/NAME.

option(KERNELYARD_FUZZ "Link the fuzz targets to libFuzzer; needs Clang" OFF)
set(core ${PROJECT_SOURCE_DIR}/core)

if(KERNELYARD_FUZZ)
  # Only what parses or validates guides the search. Following verification and the kernels too
  # would slow each run many times over.
  get_target_property(guides kernelyard SOURCES)
  list(FILTER guides INCLUDE REGEX
       "/core/(api|call|ops|registry)/|/(cache|error|options|plugin_operation|selector|share|text|thread_limit|variables|view)[.]cpp$")
  list(FILTER guides EXCLUDE REGEX "/(reference|trials)[.]cpp$")
  set_property(SOURCE ${guides} TARGET_DIRECTORY kernelyard
               APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  set(guides array.cpp edge_list.cpp index_pattern.cpp input_file.cpp matrix_market.cpp
             shape_list.cpp table_file.cpp)
  list(TRANSFORM guides PREPEND ${PROJECT_SOURCE_DIR}/hosts/workload/)
  set_property(SOURCE ${guides} TARGET_DIRECTORY kernelyard_workload
               APPEND PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link -O1)
  target_compile_options(kernelyard_replay PRIVATE -fsanitize=fuzzer-no-link)
  set_property(SOURCE ${core}/runtime/cgroup.cpp PROPERTY COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  set_property(SOURCE call/memory.cpp PROPERTY COMPILE_OPTIONS -O1)

  add_library(ky_fuzz_driver INTERFACE)
  target_link_options(ky_fuzz_driver INTERFACE -fsanitize=fuzzer)
  set(mutator call/mutator.cpp)
else()
  add_library(ky_fuzz_driver STATIC replay.cpp)
  add_compile_options(-O0)  # which takes less time than it costs
endif()

function(ky_add_fuzz_target name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "SOURCES;LIBRARIES")
  set(target fuzz_${name})
  add_executable(${target} ${arg_SOURCES})
  target_link_libraries(${target} PRIVATE ky_fuzz_driver ky_test_support ${arg_LIBRARIES})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(${target} scalar)
  if(NOT KERNELYARD_FUZZ)
    add_test(NAME "fuzz:the ${name} target passes on its corpus"
             COMMAND ${target} ${CMAKE_CURRENT_SOURCE_DIR}/corpus/${name})
  endif()
endfunction()

# For a parser that the interface doesn't reach on its own.
add_library(ky_core_internals INTERFACE)
target_include_directories(ky_core_internals INTERFACE ${core})
target_link_libraries(ky_core_internals INTERFACE $<TARGET_PROPERTY:kernelyard,LINK_LIBRARIES>)

add_library(ky_fuzz_calls OBJECT
            call/caller.cpp call/checks.cpp call/lab.cpp call/memory.cpp call/script.cpp)
target_link_libraries(ky_fuzz_calls PUBLIC ky_test_support)

ky_add_fuzz_target(cache SOURCES cache_target.cpp)
ky_add_fuzz_target(call SOURCES call_target.cpp ${mutator} LIBRARIES ky_fuzz_calls)
ky_add_fuzz_target(cgroup SOURCES cgroup_target.cpp ${core}/runtime/cgroup.cpp ${core}/base/text.cpp
                   LIBRARIES ky_core_internals)
ky_add_fuzz_target(description SOURCES description_target.cpp LIBRARIES ky_fuzz_calls)
ky_add_fuzz_target(environment SOURCES environment_target.cpp)
ky_add_fuzz_target(list SOURCES list_target.cpp LIBRARIES kernelyard_workload ZLIB::ZLIB)
ky_add_fuzz_target(manifest SOURCES manifest_target.cpp $<TARGET_OBJECTS:kernelyard>
                   LIBRARIES ky_core_internals)
ky_add_fuzz_target(report SOURCES report_target.cpp LIBRARIES kernelyard_replay)
ky_add_fuzz_target(weights SOURCES weights_target.cpp call/script.cpp)
foreach(plugin avx2 neon)
  if(TARGET ${plugin})
    add_dependencies(fuzz_weights ${plugin})
  endif()
endforeach()

if(KERNELYARD_FUZZ)
  return()
endif()

ky_add_test(fuzz SOURCES limits_test.cpp LIBRARIES ky_test_support kernelyard_replay DEPENDS scalar)

if(NOT KERNELYARD_SANITIZE)  # It replaces operator new, as a sanitizer does.
  add_executable(growth growth.cpp)
  target_link_libraries(growth PRIVATE ky_test_support kernelyard_replay)
  set_target_properties(growth PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  add_dependencies(growth scalar)
  add_test(NAME "fuzz:memory grows no faster than the input" COMMAND growth)
endif()
