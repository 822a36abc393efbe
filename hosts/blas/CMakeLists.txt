add_library(kernelyard_blas SHARED gemm.cpp)
target_link_libraries(kernelyard_blas PRIVATE kernelyard::kernelyard)
set_target_properties(kernelyard_blas PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION 0 INSTALL_RPATH "$ORIGIN")
install(TARGETS kernelyard_blas LIBRARY DESTINATION lib NAMELINK_COMPONENT development)

# What `kernelyard run` preloads. It enters every process, so it needs only the C library.
add_library(kernelyard_run MODULE
  run/choice.cpp run/kernels.cpp run/local_symbol.cpp run/own_blas.cpp run/symbols.cpp
  run/tally.cpp)
ky_unity_build(kernelyard_run)
target_include_directories(kernelyard_run PRIVATE ..)
target_link_libraries(kernelyard_run PRIVATE kernelyard::headers Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(kernelyard_run PRIVATE
  KY_CORE_FILE="$<TARGET_SONAME_FILE_NAME:kernelyard>")
target_compile_options(kernelyard_run PRIVATE -fno-exceptions ${KY_LOW_LATENCY_FLAGS})
target_link_options(kernelyard_run PRIVATE
  LINKER:--as-needed LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/run/exports.map)
set_target_properties(kernelyard_run PROPERTIES
  LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/run/exports.map)
add_dependencies(kernelyard_run kernelyard)
install(TARGETS kernelyard_run LIBRARY DESTINATION lib)
