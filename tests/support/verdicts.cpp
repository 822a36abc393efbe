// Cases that must not pass. CMakeLists.txt says what CTest has to make of each.
#include <cstdlib>

#include "support/catch.hpp"

TEST_CASE("skips") { ky::test::skip("on purpose"); }

TEST_CASE("skips one section and fails another") {
  SECTION("skipped") { ky::test::skip("on purpose"); }
  SECTION("failed") {
    // Catch2 v2's own status is the number of failures, and this many must not read as a skip.
    for (int i = 0; i < 4; ++i) FAIL_CHECK("on purpose");
  }
}

TEST_CASE("skips and then fails at exit as a leak does") {
  ky::test::skip("on purpose");
  std::atexit([] { std::_Exit(1); });
}

TEST_CASE("asserts nothing") {}
