add_library(kernelyard SHARED
  context.cpp
  context_api.cpp
  device_api.cpp
  dispatch/binding.cpp
  dispatch/cache.cpp
  dispatch/field.cpp
  dispatch/record.cpp
  dispatch/report.cpp
  dispatch/selection_table.cpp
  dispatch/selector.cpp
  dispatch/staging.cpp
  dispatch/test_bed.cpp
  dispatch/tuner.cpp
  dispatch/tuning_turn.cpp
  dispatch/verifier.cpp
  error.cpp
  helper/examination.cpp
  helper/strict_host.cpp
  helper/supervisor.cpp
  json.cpp
  ops/conv1x1/conv1x1.cpp
  ops/conv1x1/conv1x1_operation.cpp
  ops/copy.cpp
  ops/gather/gather.cpp
  ops/gather/gather_operation.cpp
  ops/gather_dot/gather_dot.cpp
  ops/gather_dot/gather_dot_operation.cpp
  ops/gemm/gemm.cpp
  ops/gemm/gemm_operation.cpp
  ops/gemm/gemm_trial.cpp
  ops/gemm/product_job.cpp
  ops/indexing/index.cpp
  ops/indexing/index_sample.cpp
  ops/indexing/pattern.cpp
  ops/job.cpp
  ops/job_placement.cpp
  ops/lstm/composition.cpp
  ops/lstm/lstm.cpp
  ops/lstm/lstm_operation.cpp
  ops/lstm/lstm_trial.cpp
  ops/lstm/runner.cpp
  ops/lstm/stack.cpp
  ops/lstm/weights.cpp
  ops/overlap.cpp
  ops/packed.cpp
  ops/prepared.cpp
  ops/rollback.cpp
  ops/sample_array.cpp
  ops/scatter/pack_index.cpp
  ops/scatter/scatter.cpp
  ops/scatter/scatter_operation.cpp
  ops/scatter/scatter_trial.cpp
  ops/sweep.cpp
  ops/transfer.cpp
  ops/view.cpp
  options.cpp
  registry/cpu.cpp
  registry/devices.cpp
  registry/elf_file.cpp
  registry/helper_process.cpp
  registry/isolation.cpp
  registry/libraries.cpp
  registry/plugin.cpp
  registry/registry.cpp
  runtime/cgroup.cpp
  runtime/device.cpp
  runtime/device_stream.cpp
  runtime/fence.cpp
  runtime/folder.cpp
  runtime/fork.cpp
  runtime/host.cpp
  runtime/host_stream.cpp
  runtime/memory.cpp
  runtime/queue.cpp
  runtime/stream.cpp
  runtime/system.cpp
  runtime/thread_limit.cpp
  runtime/thread_setting.cpp
  runtime/thread_supply.cpp
  runtime/threads.cpp
  text.cpp
  variables.cpp)
add_library(kernelyard::kernelyard ALIAS kernelyard)

target_include_directories(kernelyard PRIVATE .)
target_compile_options(kernelyard PRIVATE ${KY_LOW_LATENCY_FLAGS})
target_link_libraries(kernelyard
  PUBLIC kernelyard::headers
  PRIVATE Boost::headers CpuFeatures::cpu_features fmt::fmt-header-only
          nlohmann_json::nlohmann_json OpenMP::OpenMP_CXX Threads::Threads ${CMAKE_DL_LIBS})

# Never unloaded: its fork handlers, threads and scratch memory outlive a dlclose.
target_link_options(kernelyard PRIVATE
  LINKER:-z,nodelete LINKER:-Bsymbolic-functions
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# No release breaks an earlier one's programs, so the soname does not follow the version.
set_target_properties(kernelyard PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_source_files_properties(ops/copy.cpp PROPERTIES COMPILE_OPTIONS -ftree-vectorize)

# The helper process, which the core looks for beside its plugins.
add_executable(kernelyard-verify helper/main.c)
target_link_libraries(kernelyard-verify PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(kernelyard-verify PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/kernelyard)
add_dependencies(kernelyard kernelyard-verify)
install(TARGETS kernelyard-verify DESTINATION lib/kernelyard)
