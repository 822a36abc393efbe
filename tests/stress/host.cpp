// `stress_host SCENARIO NUMBER [NUMBER]` acts out one of scenarios.hpp, and prints the report.
#include <cstdio>
#include <string>

#include "stress/problem.hpp"
#include "stress/scenarios.hpp"

int main(int argc, char** argv) {
  using namespace ky::test;
  require(argc >= 3, "there is a scenario and a number");
  add_example_plugin();
  const std::string scenario = argv[1];
  const int number = std::stoi(argv[2]);
  if (scenario == "first-calls") {
    first_calls(number);
  } else if (scenario == "turns") {
    turns(number);
  } else if (scenario == "forks") {
    forks(number);
  } else if (scenario == "die-in-write") {
    die_in_write(number);
  } else if (scenario == "die-in-race") {
    die_in_race(number);
  } else if (scenario == "mixed-calls") {
    mixed_calls(number);
  } else if (scenario == "varied-shapes") {
    varied_shapes(number);
  } else {
    require(scenario == "tune" && argc == 4, "the scenario is known");
    tune(number, std::stoi(argv[3]));
  }
  std::puts(report_of(nullptr).c_str());
}
