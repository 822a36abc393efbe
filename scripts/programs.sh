#!/usr/bin/env bash
# shellcheck source=scripts/prelude.sh
source "$(dirname "$(readlink -f "$0")")/prelude.sh"

usage() {
  cat <<'END'
usage: ./dev programs [COUNT]
Compiles COUNT generated programs, 500 by default, with torch.compile(backend="kernelyard"), and
compares each with eager mode. KY_TEST_SEED is the first program's number.
END
}

case ${1:-} in
  -h | --help) usage; exit ;;
  *[!0-9]*) usage >&2; exit 2 ;;
esac

"$root/dev" build hosts/all plugins/all
has micromamba || need python3-dev python3-venv
KY_TEST_PROGRAMS=${1:-500} step programs "$root/scripts/python.sh" test -q -k generated_program
