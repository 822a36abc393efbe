#!/usr/bin/env bash
# The `run` command of a GPU bundle: conformance and benchmarks for CUDA and Vulkan.
set -uo pipefail

usage() {
  cat <<'END'
usage: ./run [FOLDER]
Tests and times each GPU plugin on its first device, and writes everything to FOLDER, which must be
new or empty (default: results). The status is 1 if a step failed, or none could run.
BUDGET_SECONDS (default 450) limits the whole run; a step that it cuts short is "unfinished".
SMALL=1 tries the benchmarks at small sizes, as a software device always does.
END
}

case ${1:-} in
  -h | --help) usage; exit 0 ;;
  -*) usage >&2; exit 2 ;;
esac
budget=${BUDGET_SECONDS:-450}
if (($# > 1)) || [[ ! $budget =~ ^[1-9][0-9]*$ ]]; then
  usage >&2
  exit 2
fi

bundle=$(dirname "$(readlink -f "$0")")
results=$(realpath -m "${1:-results}")
if [[ -n $(ls -A "$results" 2>/dev/null) ]]; then
  echo "run: $results is not empty; name another folder" >&2
  exit 2
fi
mkdir -p "$results" || exit 2

say() { echo "$*" | tee -a "$results/summary.txt"; }

set_environment() {
  unset KERNELYARD_{PLUGINS,KERNEL,TUNE,REPRODUCIBLE,OFFLOAD,HALF_ACCUMULATE,REPORT}
  export KERNELYARD_CACHE_DIR=$results/cache TMPDIR=$results/cache
  export KY_TEST_PLUGIN_PATH=${KERNELYARD_PLUGIN_PATH:-}
  mkdir "$TMPDIR"
  # The toolkit has cuBLAS, but is not always on the loader's path.
  local toolkit=${CUDA_HOME:-/usr/local/cuda}/lib64
  [[ ! -d $toolkit ]] || export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$toolkit
  # The system's C++ runtime comes first, since its drivers may need a newer one than ours.
  "$bundle/bin/kernelyard-bench" --help &>/dev/null ||
    export LD_LIBRARY_PATH=$bundle/lib/spare${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
}

# step NAME DEADLINE COMMAND...: runs it into NAME.txt, until $SECONDS reaches DEADLINE.
step() {
  local name=$1 left=$(($2 - SECONDS)) start=$SECONDS status=124 outcome=passed
  shift 2
  if ((left > 0)); then
    timeout --foreground --kill-after 2 "$left" "$@" &>"$results/$name.txt"
    status=$?
  fi
  if ((status == 124 || (status == 137 && SECONDS - start >= left))); then
    outcome=unfinished
  elif ((status == 4)); then  # see tests/support/catch_main.cpp
    outcome=skipped
  elif ((status != 0)); then
    outcome=FAILED
  fi
  say "$(printf '%-10s %4d s  %s' "$outcome" $((SECONDS - start)) "$name")"
}

# Catch2 v2 and v3 differ in how they list bare names.
cases_of() {
  local test=$bundle/bin/$1
  if [[ $("$test" --help) == *list-test-names-only* ]]; then
    "$test" '~[cpu]' --list-test-names-only
  else
    "$test" '~[cpu]' --list-tests --verbosity quiet
  fi
}

# Each case is a process, so that a lost device fails only that one. Most of their time goes to the
# references on the CPU, so several run at once.
conformance() {
  local plugin=$1 deadline=$2 test name names most=$(($(nproc) < 8 ? $(nproc) : 8))
  mkdir "$results/$plugin-conformance"
  for test in conformance_test lstm_test; do
    mapfile -t names < <(cases_of "$test")
    ((${#names[@]} > 0)) || say "FAILED: $test listed no cases"
    for name in "${names[@]}"; do
      while (($(jobs -rp | wc -l) >= most)); do wait -n; done
      step "$plugin-conformance/${name//[^[:alnum:]]/_}" "$deadline" env KY_TEST_DEVICE="$plugin" \
        OMP_WAIT_POLICY=passive "$bundle/bin/$test" "${name//,/\\,}" &
    done
  done
  wait
}

# Suites run one at a time, and the time that one leaves goes to the rest.
benchmarks() {
  local plugin=$1 deadline=$2 suite suites=(gpu-gemm gpu-scatter gpu-lstm) options=(--rounds 5)
  [[ $plugin == cuda ]] || suites+=(device-variants)
  if is_trial "$plugin"; then
    say "These benchmarks are a trial at small sizes, and give no GPU's figures"
    options=(--rounds 3 --shape 2x64x64x64:nt --conv 1x14x14x32x48 --lstm 4x2x16x16
      --widths 3 --edges "$TMPDIR/small.edges" --only 'x64,32>48,16>16,small')
    seq 0 999 | awk '{ print $1, $1 * $1 % 97 }' >"$TMPDIR/small.edges"
  fi
  local left=${#suites[@]}
  for suite in "${suites[@]}"; do
    step "$plugin-$suite" $((SECONDS + (deadline - SECONDS) * 2 / (left + 1))) \
      "$bundle/bin/kernelyard-bench" "$suite" --device "$plugin" --lists "$bundle/shapes" \
      --rivals --json "$results/$plugin-$suite.json" "${options[@]}"
    grep -sE '^(=>|note:|kernelyard-bench:)' "$results/$plugin-$suite.txt" |
      grep -vE '^=> (gemm|conv1x1)_' | sed 's/^/    /' |
      tee -a "$results/summary.txt"
    left=$((left - 1))
  done
}

is_trial() {
  [[ ${SMALL:-} == 1 || $(grep -A1 "^  $1:0 " "$results/report.txt") == *'a software device'* ]]
}

# Prints why a plugin has no device, or nothing.
why_skipped() {
  grep -q "^  $1:0 " "$results/report.txt" && return
  grep -A1 "^  $1: " "$results/report.txt" | tail -n 1 | sed 's/^ *//' | grep . ||
    echo "the bundle was built without that plugin"
}

main() {
  local plugin reason plugins=()
  set_environment
  say "$(cat "$bundle/gpu-bundle.txt")"
  step report 60 "$bundle/bin/kernelyard" report
  grep -q '^Plugins' "$results/report.txt" || { say "$(cat "$results/report.txt")"; return 1; }
  command -v nvidia-smi >/dev/null && timeout 10 nvidia-smi &>"$results/nvidia-smi.txt"
  for plugin in cuda vulkan; do
    reason=$(why_skipped "$plugin")
    if [[ -n $reason ]]; then say "$plugin is skipped: $reason"; else plugins+=("$plugin"); fi
  done

  local left=${#plugins[@]} share
  for plugin in "${plugins[@]}"; do
    say "$(grep "^  $plugin:0 " "$results/report.txt" | sed 's/^ *//')"
    share=$(((budget - SECONDS) / left))
    local end=$((SECONDS + share))
    # Small benchmarks leave conformance nearly all the time.
    is_trial "$plugin" && share=$((share * 7 / 4))
    conformance "$plugin" $((SECONDS + share / 2))
    benchmarks "$plugin" "$end"
    left=$((left - 1))
  done

  rm -rf "$results/cache"
  count() { grep -c "^$1" "$results/summary.txt"; }
  local failed
  failed=$(count FAILED)
  say "In $SECONDS s: $(count passed) passed, $failed failed, $(count skipped) skipped," \
    "$(count unfinished) unfinished. The results are in $results"
  ((failed == 0 && $(count passed) > 1))  # the report is a step too
}

main
