// The installed tree, moved elsewhere, serves the examples in docs/examples.
#include "support/catch.hpp"
#include "support/sandbox.hpp"

namespace ky::test {
namespace {

struct MovedInstall : Sandbox {
  MovedInstall() {
    (void)output_of(quote(KY_CMAKE) + " --install " + quote(KY_BUILD) +
                    " --prefix \"$PWD/first\" && mv first moved");
  }

  [[nodiscard]] std::string output_of(const std::string& command) const {
    const Finished finished = run(command);
    INFO(command << "\n" << finished.out << finished.err);
    REQUIRE(finished.status == 0);
    return finished.out;
  }
};

void check_plugin_examples(const MovedInstall& install) {
  const std::string kernelyard = " moved/bin/kernelyard ";
  CHECK_THAT(install.output_of("examples/bare_host moved/lib/kernelyard/scalar.so"),
             contains("product: 14 32 32 77, by scalar/"));
  CHECK_THAT(install.output_of("readelf -d examples/bare_host"), !contains("libkernelyard"));

  if (install.run("test -e examples/mine.so && grep -qw avx2 /proc/cpuinfo").status == 0) {
    CHECK_THAT(
        install.output_of(kernelyard + "check examples/mine.so gemm 128x1024x1536 --trans-b"),
        contains("gemm_f32_8x16 ") && contains("PASSED"));
    CHECK_THAT(install.output_of("examples/bare_host examples/mine.so"),
               contains("product: 14 32 32 77, by mine/"));
  } else {
    skip("the example microkernel, as this CPU has no AVX2");
  }

  if (install.run("test -e examples/cblas.so").status != 0) {
    return skip("the CBLAS example, as no CBLAS is installed");
  }
  CHECK_THAT(install.output_of(kernelyard + "check examples/cblas.so gemm 40x40x40"),
             contains("PASSED") && !contains("skipped"));

  // The reference CBLAS calls sgemm_, which the preloaded library answers by calling the plugin.
  if (install.run("test -e " + quote(KY_REFERENCE_BLAS)).status != 0) {
    return skip("the CBLAS example's recursion, as the reference BLAS is not installed");
  }
  (void)install.output_of(quote(KY_CMAKE) +
                          " examples -DCBLAS_LIBRARY=" + quote(KY_REFERENCE_BLAS) + " && " +
                          quote(KY_CMAKE) + " --build examples --target cblas_plugin");
  CHECK_THAT(install.output_of(
                 "LD_PRELOAD=$PWD/moved/lib/libkernelyard_blas.so "
                 "KERNELYARD_PLUGIN_PATH=$PWD/examples/cblas.so KERNELYARD_REPORT=report.json "
                 "examples/linked_host"),
             contains("product: 14 32 32 77\n"));
  CHECK_THAT(install.read("report.json"), contains("was called by the CBLAS that it wraps"));
}

TEST_CASE_METHOD(MovedInstall, "a moved install serves CMake and pkg-config and dlopen") {
  const std::string cmake = quote(KY_CMAKE);
  (void)output_of("CC=" + quote(KY_CC) + " CXX=" + quote(KY_CXX) + " " + cmake +
                  " -B examples -G " + quote(KY_GENERATOR) +
                  " -DCMAKE_PREFIX_PATH=\"$PWD/moved\" -S " + quote(KY_EXAMPLES) + " && " + cmake +
                  " --build examples");
  const std::string linked = output_of("examples/linked_host");
  CHECK_THAT(linked, contains("product: 14 32 32 77\nmaxima: 7 0 5\nsums: 87 0 75, by "));
  CHECK_THAT(linked, contains("refused: "));
  CHECK(output_of("examples/cpp_host") == "layer: 9 6 25 0 0 10\n");
  CHECK_THAT(output_of("readelf -d examples/linked_host"), contains("[libkernelyard.so.0]"));

  const std::string loaded = output_of("examples/dlopen_host moved/lib/libkernelyard.so.0");
  CHECK_THAT(loaded, contains("histogram: 2 5 8\n"));
  CHECK_THAT(loaded, contains("/moved/lib/kernelyard/scalar.so"));
  CHECK_THAT(output_of("readelf -d examples/dlopen_host"), !contains("libkernelyard"));

  CHECK(output_of("export PKG_CONFIG_PATH=moved/lib/pkgconfig LD_LIBRARY_PATH=moved/lib; " +
                  quote(KY_CC) + " -std=c99 -Wall -Wextra -pedantic -Werror " +
                  quote(KY_EXAMPLES "/linked_host.c") +
                  " $(pkg-config --cflags --libs kernelyard) && ./a.out") == linked);
  CHECK_THAT(output_of("moved/bin/kernelyard report --json"),
             contains("/moved/lib/kernelyard/scalar.so"));
  check_plugin_examples(*this);
}

TEST_CASE_METHOD(MovedInstall, "a project in plain C needs no C++ compiler") {
  write("app/CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(app C)\n"
        "find_package(kernelyard REQUIRED)\n"
        "add_executable(app [[" KY_EXAMPLES
        "/linked_host.c]])\n"
        "target_link_libraries(app PRIVATE kernelyard::kernelyard)\n");
  const std::string cmake = quote(KY_CMAKE);
  (void)output_of("CC=" + quote(KY_CC) + " CXX=false " + cmake + " -S app -B app/build -G " +
                  quote(KY_GENERATOR) + " -DCMAKE_PREFIX_PATH=\"$PWD/moved\" && " + cmake +
                  " --build app/build");
  CHECK_THAT(output_of("app/build/app"), contains("product: 14 32 32 77\n"));
}

TEST_CASE_METHOD(MovedInstall, "a new kind of device builds and runs outside the tree") {
  const std::string cmake = quote(KY_CMAKE);
  (void)output_of("CXX=" + quote(KY_CXX) + " " + cmake + " -B toy -G " + quote(KY_GENERATOR) +
                  " -DCMAKE_PREFIX_PATH=\"$PWD/moved\" -S " + quote(KY_TOY_SOURCE) + " && " +
                  cmake + " --build toy");
  CHECK(output_of("KERNELYARD_PLUGIN_PATH=$PWD/toy/toy.so " + quote(KY_LEAVER) + " toy") ==
        "3840\n");
}

}  // namespace
}  // namespace ky::test
