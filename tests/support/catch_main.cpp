// The exit status of every test program. A pattern in the output can't stand for a skip, as CTest
// would then overlook a failure in the same test.
#if KY_CATCH_MAJOR >= 3
#include <catch2/catch_session.hpp>
#else
#define CATCH_CONFIG_RUNNER
#endif

#include "support/catch.hpp"

int main(int argc, char** argv) {
  constexpr int kSkipped = 4;  // what Catch2 v3 tells CTest to expect
  Catch::Session session;
#if KY_CATCH_MAJOR < 3
  session.configData().warnings = Catch::WarnAbout::NoTests;  // or a wrong name would pass
#endif
  if (session.run(argc, argv) != 0) return 1;
  return ky::test::has_skipped ? kSkipped : 0;
}
