#!/usr/bin/env bash
# Runs libFuzzer on what the library and the command line parse or validate.
# shellcheck source=scripts/prelude.sh
source "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/prelude.sh"
cd "$root"

build=build/fuzz
targets=(cache call cgroup description environment list manifest report weights)

usage() {
  cat <<END
usage: ./dev fuzz [TARGET] [SECONDS]
       ./dev fuzz growth

Fuzzes TARGET, or else each in turn, for SECONDS (default 60), with Clang's sanitizers.
The targets are: ${targets[*]}

What a run learns is kept in $build/corpus, and an input that finds a fault in $build/faults.
$build/tests/fuzz_TARGET FILE runs it again. Once it passes, add it to tests/fuzz/corpus/TARGET.

growth counts the instructions and memory that each kind of input takes at two sizes.
END
}

growth() {
  need valgrind
  "$root/dev" build growth
  local counts=build/release/callgrind.out
  rm -f "$counts"*
  valgrind --quiet --tool=callgrind --callgrind-out-file="$counts" --toggle-collect=counted \
    --dump-after=counted build/release/tests/growth "$counts"
}

build_targets() {
  need_libraries
  need_clang
  use_ccache
  cmake --preset address -B "$build" -DKERNELYARD_FUZZ=ON >/dev/null
  cmake --build "$build" --parallel "$jobs" --target "${targets[@]/#/fuzz_}"
}

# An allocation that no machine could meet must fail as it does without a sanitizer.
fuzz() {
  mkdir -p "$build/corpus/$1" "$build/faults"
  ASAN_OPTIONS=allocator_may_return_null=1:${ASAN_OPTIONS:-} "$build/tests/fuzz_$1" \
    -max_total_time="$seconds" -max_len=2048 -timeout=60 -malloc_limit_mb=-1 \
    -dict=tests/fuzz/words.dict -artifact_prefix="$build/faults/$1-" \
    "$build/corpus/$1" "tests/fuzz/corpus/$1"
}

seconds=60
for argument; do
  if [[ $argument == --help || $argument == -h ]]; then
    usage
    exit
  elif [[ $argument == growth && $# == 1 ]]; then
    growth
    exit
  elif [[ $argument =~ ^[1-9][0-9]*$ ]]; then
    seconds=$argument
  elif [[ $argument != *" "* && " ${targets[*]} " == *" $argument "* ]]; then
    targets=("$argument")
  else
    usage >&2
    exit 2
  fi
done

step "Build" build_targets
for target in "${targets[@]}"; do step "Fuzz $target" fuzz "$target"; done
