find_path(KERNELYARD_NETLIB_TESTERS xblat3s PATHS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/blas
          DOC "The folder of netlib's BLAS testers, from Debian's libblas-test")

add_executable(blas_caller caller.c)
target_link_libraries(blas_caller PRIVATE kernelyard_blas)
add_executable(blas_starved_caller starved_caller.c ../stress/scarcity.c)
target_include_directories(blas_starved_caller PRIVATE ..)
target_link_libraries(blas_starved_caller PRIVATE kernelyard_blas ${CMAKE_DL_LIBS})
set_target_properties(blas_caller blas_starved_caller PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

# The testers were built without a sanitizer, so its runtime has to be preloaded too.
string(JOIN : preload ${KY_SANITIZER_RUNTIME} $<TARGET_FILE:kernelyard_blas>)

ky_add_test(blas SOURCES blas_test.cpp
  LIBRARIES ky_test_support kernelyard_blas
  DEFINITIONS BLAS_PATH="${preload}" CALLER_PATH="$<TARGET_FILE:blas_caller>"
              CORE_PATH="$<TARGET_SONAME_FILE:kernelyard>"
              STARVED_CALLER_PATH="$<TARGET_FILE:blas_starved_caller>"
              NETLIB_PATH="${KERNELYARD_NETLIB_TESTERS}"
  DEPENDS blas_caller blas_starved_caller)

add_executable(toy_host toy_host.c)
target_link_libraries(toy_host PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(toy_host PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
foreach(toy "32;INT=int32_t" "64;INT=int64_t" "unknown;INT=int64_t;WITHOUT_DOT"
            "mkl;INT=int32_t;AS_MKL")
  list(POP_FRONT toy name)
  add_library(toy_blas_${name} SHARED toy_blas.c)
  target_compile_definitions(toy_blas_${name} PUBLIC ${toy})
  target_compile_options(toy_blas_${name} PRIVATE -O0)  # so that even the portable kernels beat it
  add_library(toy_module_${name} MODULE toy_module.c)
  target_link_libraries(toy_module_${name} PRIVATE toy_blas_${name} Threads::Threads)
  set_target_properties(toy_blas_${name} toy_module_${name} PROPERTIES
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  add_dependencies(toy_host toy_module_${name})
endforeach()

ky_add_test(run SOURCES run_test.cpp
  LIBRARIES ky_test_support
  DEFINITIONS CLI_PATH="$<TARGET_FILE:kernelyard_cli>" LIB_FOLDER="$<TARGET_FILE_DIR:kernelyard>"
              TOY_FOLDER="${CMAKE_CURRENT_BINARY_DIR}" NETLIB_PATH="${KERNELYARD_NETLIB_TESTERS}"
  DEPENDS kernelyard_cli toy_host)
