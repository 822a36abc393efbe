#!/usr/bin/env bash
# Builds, tests, lints and benchmarks the Python package, in an environment under build/python.
set -euo pipefail

usage() {
  cat <<'EOF'
usage: scripts/python.sh COMMAND [ARGUMENT...]

  setup                make the environment, build the sdist and the wheel, and install the wheel
  test [PYTEST...]     setup, then run tests/python against the installed wheel
  lint                 ruff, mypy and, on the extension's C++, clang-tidy
  reference            setup, then write docs/reference from the headers and the package
  bench [NAME [ARG...]]  setup, then run bench/python/NAME.py, or all of them

KERNELYARD_PYTHON_ENV names an environment to use in place of build/python/env. It must already
have the packages that this script lists.
EOF
}

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
out=$root/build/python
env=${KERNELYARD_PYTHON_ENV:-$out/env}
python=$env/bin/python
cd "$root"

# The tools are held to one release series, so that a new rule doesn't fail an unchanged tree.
tools=(apache-tvm-ffi auditwheel build gguf 'mypy==2.5.*' nanobind pyinstaller
  'ruff==0.17.*' scikit-build-core torch_geometric transformers)
libraries=(hypothesis jax ml_dtypes numba numpy pytest threadpoolctl)
bench_libraries=(matplotlib onnx onnxruntime scipy)
pypi_libraries=(numpy scipy)

# conda-forge's PyTorch is a CPU build, a tenth the size of the default one.
add_packages() {
  if [[ -d $env/conda-meta ]]; then
    micromamba install -q -y -p "$env" -c conda-forge --override-channels "$@"
  else
    "$python" -m pip install -q "$@"
  fi
}

# Runs a command unless its stamp already holds this key.
once() {
  local stamp=$env/.kernelyard-$1 key=$2
  shift 2
  [[ -f $stamp && $(<"$stamp") == "$key" ]] && return
  rm -f "$stamp"
  "$@"
  echo "$key" >"$stamp"
}

# PyPI's wheels bring a BLAS of their own, which `kernelyard run` must reach.
add_pypi_wheels() {
  [[ -n ${KERNELYARD_PYTHON_ENV:-} ]] || once pypi "$*" "$python" -m pip install -q \
    --root-user-action=ignore --no-warn-conflicts --upgrade --target "$env/pypi" "$@"
}

create_environment() {
  rm -rf "$env"
  if command -v micromamba >/dev/null; then
    micromamba create -q -y -p "$env" -c conda-forge --override-channels \
      python=3.12 pip patchelf pytorch-cpu 'jaxlib=*=cpu*' "${libraries[@]}"
  else
    python3 -m venv "$env" || {
      echo "python.sh: cannot make a virtual environment; install python3-venv and python3-dev" >&2
      exit 1
    }
    add_packages --upgrade pip  # Debian 12's predates the option -C
    add_packages patchelf torch "${libraries[@]}"
  fi
  "$python" -m pip install -q --root-user-action=ignore "${tools[@]}"
}

environment() {
  mkdir -p "$out"
  [[ -n ${KERNELYARD_PYTHON_ENV:-} ]] ||
    once environment "${tools[*]} ${libraries[*]}" create_environment
}

# The wheel is built from the sdist, as a user's would be. Compilers, folders and flags are the release
# preset's, so ccache already has every object but the extension's.
install_wheel() {
  local source=$out/source launcher
  launcher=$(command -v ccache || true)
  rm -rf "$source" "$out/wheel" "$out"/dist/*.whl
  mkdir "$source"
  tar -xzf "$out"/dist/*.tar.gz -C "$source" --strip-components=1
  # With another glslc than the release preset's, the two builds would not share a tuning cache.
  [[ ! -x $root/build/vulkan/bin/glslc ]] ||
    export KERNELYARD_NEWER_VULKAN=${KERNELYARD_NEWER_VULKAN:-$root/build/vulkan}
  CC=${CC:-cc} CXX=${CXX:-c++} CCACHE_BASEDIR=$source CMAKE_BUILD_PARALLEL_LEVEL=${JOBS:-$(nproc)} \
    "$python" -m pip wheel -q --no-deps --no-build-isolation -w "$out/wheel" "$source" \
    -C build-dir=build/release -C cmake.define.KERNELYARD_WERROR=ON \
    -C cmake.define.CMAKE_EXPORT_COMPILE_COMMANDS=ON \
    -C "cmake.define.CMAKE_C_COMPILER_LAUNCHER=$launcher" \
    -C "cmake.define.CMAKE_CXX_COMPILER_LAUNCHER=$launcher"
  PATH=$env/bin:$PATH "$python" -m auditwheel repair -w "$out/dist" "$out"/wheel/*.whl
  "$python" -m pip install -q --root-user-action=ignore --no-deps --force-reinstall "$out"/dist/*.whl
}

setup() {
  environment
  rm -f "$out"/dist/*.tar.gz
  "$python" -m build -q --sdist --no-isolation --outdir "$out/dist" "$root"
  # An sdist's bytes depend on its files alone.
  once wheel "$(sha256sum "$out"/dist/*.tar.gz)" install_wheel
}

tidy_extension() {
  local tidy includes
  tidy=${CLANG_TIDY:-$(command -v clang-tidy-16 || command -v clang-tidy)}
  mapfile -t includes < <("$python" -c 'import nanobind, sysconfig, importlib.util as u
dlpack = u.find_spec("tvm_ffi").submodule_search_locations[0] + "/include"
for folder in nanobind.include_dir(), sysconfig.get_path("include"), dlpack: print("-isystem" + folder)')
  # As one unit, like the build.
  printf '#include "%s"  // NOLINT(bugprone-suspicious-include)\n' "$root"/hosts/python/native/*.cpp \
    >"$out/extension.cpp"
  "$tidy" --quiet "$out/extension.cpp" -- -std=c++20 -Iinclude "${includes[@]}"
}

lint() {
  environment
  "$python" -m ruff format --check --quiet
  "$python" -m ruff check --quiet
  "$python" -m mypy
  tidy_extension
}

# ggml, for this CPU. conda-forge's llama.cpp is built without AVX2, and is several times slower.
build_ggml() {
  local source=$env/ggml
  rm -rf "$source" && mkdir "$source"
  "$python" -m pip download -q --no-deps --no-binary :all: --no-build-isolation -d "$source" "$1"
  tar -xzf "$source"/*.tar.gz -C "$source" --strip-components=1
  cmake -S "$source/vendor/llama.cpp" -B "$source/build" -G Ninja --log-level=error \
    -DCMAKE_BUILD_TYPE=Release -DBUILD_SHARED_LIBS=ON -DLLAMA_BUILD_COMMON=OFF
  cmake --build "$source/build" --target ggml-cpu
}

bench() {
  setup
  if [[ -z ${KERNELYARD_PYTHON_ENV:-}${GGML_LIBRARY:-} && ${1:-narrow} == narrow ]]; then
    once ggml llama-cpp-python build_ggml llama-cpp-python
    export GGML_LIBRARY=$env/ggml/build/bin/libggml-cpu.so
  fi
  [[ -n ${KERNELYARD_PYTHON_ENV:-} ]] ||
    once bench "${bench_libraries[*]}" add_packages "${bench_libraries[@]}"
  add_pypi_wheels "${pypi_libraries[@]}" scikit-learn
  if (($# > 0)); then
    [[ -f bench/python/$1.py ]] || { echo "python.sh: there is no bench/python/$1.py" >&2 && exit 2; }
    exec "$python" "bench/python/$1.py" "${@:2}"
  fi
  # Those that import PyG come last, since it may not support the newest PyTorch.
  for name in counts compiled compiled_programs process operations rows graphs elements sweep \
    conv1x1 lstm narrow grouped generation models blas_programs gpu softmax pyg; do
    "$python" "bench/python/$name.py"
  done
}

case ${1:-} in
  setup) setup ;;
  test)
    setup
    add_pypi_wheels "${pypi_libraries[@]}"
    KERNELYARD_DIST=$out/dist exec "$python" -m pytest "${@:2}"
    ;;
  lint) lint ;;
  reference) setup && "$python" scripts/reference.py ;;
  bench) bench "${@:2}" ;;
  -h | --help) usage ;;
  *) usage >&2 && exit 2 ;;
esac
