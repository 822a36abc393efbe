// An input is a plugin's description of an operation (call/lab.hpp). It is rejected with a reason,
// or else each of its samples can be called.
#include "fuzz/call/caller.hpp"
#include "fuzz/call/checks.hpp"
#include "fuzz/call/lab.hpp"

int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ky::fuzz;
  const Script description = parse_script(text_of(data, size));
  const Handle<ky_context> context = create_steady_context();
  if (const ky_status status = register_lab(context.get(), description); status != KY_OK) {
    expect(status == KY_ERROR_PLUGIN && has(ky_last_error(), "lab is rejected: has "),
           "a bad description has a reason", ky_last_error());
    return 0;
  }
  const ky_op& op = *description_of(context.get(), description[0].name.c_str());
  for (const ky_op_attribute& own : ky::test::named(op.attributes)) {
    if (has("via count bytes tail kernel reproducible", own.name))
      return 0;  // a script's own words
  }
  std::vector<Script> calls;
  for (const std::string& sample : ky::test::samples_of(op)) {
    ky_op_problem problem{.size = sizeof problem};
    expect_ok(ky_sample(context.get(), op.name, sample.c_str(), &problem));
    if (problem.bytes > 1 << 14) return 0;  // every call would verify it
    calls.push_back(script_for(op, problem));
  }
  for (const Script& call : calls) expect(check_call(context.get(), call), "a sample runs");
  report_of(context.get());
  return 0;
}
