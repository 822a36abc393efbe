#!/usr/bin/env bash
# Follows the README in fresh Debian roots, as a user who has sudo and nothing else.
# shellcheck source=scripts/prelude.sh
source "$(dirname "$(readlink -f "$0")")/prelude.sh"

usage() {
  cat <<'END'
usage: ./dev newcomer [STEP...]

Tries the last commit in fresh roots of this machine's Debian release, under build/newcomer. It uses
this machine's apt sources and pip index, and needs root and about 30 GB. By default, every step runs:

  clone   make a root that has only git and sudo, and clone the project there
  demo    run ./dev demo in that clone
  test    run ./dev test in that clone
  wheel   install the wheel that `test` built, in a root with no compiler, Boost, OpenMP or Vulkan
  git     pip install from a git URL, in a root with only the packages of a source build
END
}

roots=$root/build/newcomer
home=/home/newcomer
release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
source_build_packages=(g++ git python3-dev python3-venv libboost-dev libcli11-dev
  libcpu-features-dev libfmt-dev libxbyak-dev nlohmann-json3-dev zlib1g-dev)

fail() {
  echo "newcomer.sh: $1" >&2
  exit 1
}

# No mount or process outlives the command.
isolated() { unshare --mount --pid --fork --kill-child "$@"; }

# inside ROOT USER COMMAND: runs a shell command in the user's home, with none of our environment but
# JOBS and the proxies.
inside() {
  local name variables=(PATH=/usr/sbin:/usr/bin "JOBS=$jobs" "CMAKE_BUILD_PARALLEL_LEVEL=$jobs")
  [[ -d $roots/$1 ]] || fail "there is no $roots/$1; run the earlier steps first"
  for name in {http,https,no}_proxy; do [[ -z ${!name:-} ]] || variables+=("$name=${!name}"); done
  # Unlike chroot, pivot_root leaves the tests free to make namespaces. The shell stays, as init.
  # shellcheck disable=SC2016
  isolated env -i "${variables[@]}" bash -ec '
    mount --bind "$0" "$0"
    cd "$0"
    mount -t proc proc proc
    mount --rbind /sys sys
    mount --rbind /dev dev
    pivot_root . mnt
    umount --lazy /mnt
    HOME=$(getent passwd "$1" | cut -d: -f6) USER=$1 \
      setpriv --reuid "$1" --regid "$1" --init-groups bash -ec "cd; $2"
    exit' "$roots/$1" "$2" "$3"
}

apt_sources() {
  # shellcheck disable=SC2016
  apt-get indextargets --format 'deb $(REPO_URI) $(RELEASE) $(COMPONENT)' \
    'Origin: Debian' 'Identifier: Packages' | grep -E " $release(-updates|-security)? main$" | sort -u
}

# Prints `key = value` for each of pip's settings that says how to reach the index. The environment's
# come last, and win.
pip_settings() {
  local keys='index-url|extra-index-url|trusted-host|proxy|cert|timeout'
  { python3 -m pip config list 2>/dev/null || true; } | LC_ALL=C sort --reverse |
    sed -nE "s/^[^=]*\.(default-)?($keys)='(.*)'$/\2 = \3/p" | sed 's/\\n/ /g' |
    awk '{ last[$1] = $0 } END { for (key in last) print last[key] }'
}

bootstrap() {
  local mirror
  [[ -d $roots/base ]] && return
  mirror=$(apt_sources | awk -v release="$release" '$3 == release { print $2; exit }')
  rm -rf --one-file-system "$roots/base.partial"
  isolated debootstrap --variant=minbase --include=ca-certificates "$release" \
    "$roots/base.partial" "$mirror" >"$roots/debootstrap.log" || fail "see $roots/debootstrap.log"
  mv "$roots/base.partial" "$roots/base"
}

copy_network_settings() {
  local folder=$1 certificates
  cp --remove-destination /etc/{hosts,resolv.conf} "$folder/etc"
  cp -rL /usr/local/share/ca-certificates "$folder/usr/local/share"
  apt_sources >"$folder/etc/apt/sources.list"
  apt-config dump | sed -nE '/^Acquire::(https?::Proxy|Check-)/Ip' >"$folder/etc/apt/apt.conf"
  { echo '[global]' && pip_settings | sed 's|^cert = .*|cert = /etc/pip.pem|'; } >"$folder/etc/pip.conf"
  certificates=$(pip_settings | sed -n 's/^cert = //p')
  [[ -z $certificates ]] || cp -rL "$certificates" "$folder/etc/pip.pem"
}

# fresh_root NAME PACKAGE...
fresh_root() {
  bootstrap
  rm -rf --one-file-system "${roots:?}/$1"
  cp -a "$roots/base" "$roots/$1"
  copy_network_settings "$roots/$1"
  inside "$1" root "update-ca-certificates >/dev/null
    useradd --create-home newcomer
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends ${*:2} >/dev/null"
}

clone_into() {
  git clone --quiet --no-local "$root" "$roots/$1$home/kernelyard"
  inside "$1" root "chown -R newcomer: $home"
}

# pip_install ROOT REQUIREMENT: into a new environment. It must work there alone, and then run the
# README's Python beside PyTorch.
pip_install() {
  # shellcheck disable=SC2016
  sed -n '/^```python$/,/^```$/{/^```/!p}' "$root/README.md" >"$roots/$1$home/readme.py"
  [[ -s $roots/$1$home/readme.py ]] || fail "README.md has no Python to run"
  inside "$1" newcomer "python3 -m venv env
    env/bin/pip install --quiet $2
    env/bin/kernelyard bench gemm 64x64x64
    env/bin/python -c 'import kernelyard'
    env/bin/pip install --quiet torch
    env/bin/python readme.py"
}

step_clone() {
  fresh_root checkout git sudo
  echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >"$roots/checkout/etc/sudoers.d/newcomer"
  clone_into checkout
}

step_demo() { inside checkout newcomer 'cd kernelyard; ./dev demo'; }

step_test() { inside checkout newcomer 'cd kernelyard; ./dev test'; }

step_wheel() {
  local wheels=("$roots/checkout$home"/kernelyard/build/python/dist/*.whl)
  [[ -f ${wheels[0]} ]] || fail "there is no wheel; the step \`test\` builds it"
  fresh_root wheel python3-venv
  if grep -E '^Package: (gcc$|libboost|libgomp|libvulkan)' "$roots/wheel/var/lib/dpkg/status"; then
    fail "the wheel's root has packages that it should lack"
  fi
  cp "${wheels[@]}" "$roots/wheel$home"
  pip_install wheel './*.whl'
}

step_git() {
  fresh_root git "${source_build_packages[@]}"
  clone_into git
  pip_install git "git+file://$home/kernelyard"
}

(($#)) || set -- clone demo test wheel git
for name; do
  case $name in
    clone | demo | test | wheel | git) ;;
    -h | --help) usage && exit ;;
    *) usage >&2 && exit 2 ;;
  esac
done
mkdir -p "$root/build"
((EUID == 0)) || exec sudo --preserve-env "$root/scripts/newcomer.sh" "$@"

need ca-certificates debootstrap git
apt_sources >/dev/null || apt-get update -qq || true
apt_sources >/dev/null || fail "this machine's apt has no source of Debian $release"
# The roots hold set-uid programs and a user with sudo, so nobody else may enter them.
install -d -m 700 "$roots"
for name; do step "newcomer: $name" "step_$name"; done
