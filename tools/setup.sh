# Sourced by quickstart.sh and test.sh: installs what is missing, and says so
# first. Debian packages go to the system, Python ones to build/venv.
# shellcheck shell=bash

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

venv=$PWD/build/venv
build_packages=(
  ccache clang-22 cmake libcli11-dev libfmt-dev libmlir-22-dev libzstd-dev
  lld-22 llvm-22-dev llvm-22-tools mlir-22-tools ninja-build zlib1g-dev
)
# Headers, ptxas, NVRTC and cuBLASLt, for a machine with no CUDA 13 toolkit.
cuda_wheels=(
  nvidia-cublas==13.1.0.3 nvidia-cuda-cccl==13.0.85 nvidia-cuda-crt==13.0.88
  nvidia-cuda-nvcc==13.0.88 nvidia-cuda-nvrtc==13.0.88
  nvidia-cuda-runtime==13.0.96 nvidia-nvvm==13.0.88
)

say() { printf '\n== %s\n' "$*"; }

die() {
  echo "error: $*" >&2
  exit 1
}

install_packages() {
  command -v dpkg-query >/dev/null ||
    die "this script needs apt. Install the equivalents of $*, then use CMake."
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -Wf '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  say "Installing with apt: ${missing[*]}"
  if ((EUID != 0)); then
    command -v sudo >/dev/null || die "install these as root, then run this again."
    as_root=(sudo)
  fi
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" ||
    die "apt failed. Where it lacks LLVM 22, add the repository of apt.llvm.org."
}

# Takes pip's arguments.
install_wheels() {
  if [[ ! -x $venv/bin/pip ]]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
    python3 -m venv "$venv"
  fi
  say "Installing into build/venv, unless it is there: $*"
  "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
}

is_toolkit() {
  [[ -x $1/bin/ptxas && -f $1/include/nvrtc.h && -f $1/include/cublasLt.h ]] &&
    grep -qs '^#define CUDA_VERSION 13' "$1/include/cuda.h"
}

# Sets cuda_root. CUDA_HOME or CUDA_PATH, if set, replaces the usual places.
find_toolkit() {
  local named=${CUDA_HOME:-${CUDA_PATH:-}} candidates=(/usr/local/cuda /usr)
  [[ -z $named ]] || candidates=("$named")
  for cuda_root in "${candidates[@]}"; do
    ! is_toolkit "$cuda_root" || return 0
  done
  say "No CUDA 13 toolkit in ${candidates[*]}; taking NVIDIA's wheels (600 MB)"
  install_wheels "${cuda_wheels[@]}"
  cuda_root=$("$venv/bin/python" -c \
    'import sysconfig; print(sysconfig.get_path("purelib"))')/nvidia/cu13
}

# Takes further arguments for CMake.
build() {
  find_toolkit
  say "Building into build/"
  cmake -S . -B build -G Ninja --log-level=WARNING \
    -DCMAKE_C_COMPILER=clang-22 -DCMAKE_CXX_COMPILER=clang++-22 \
    -DCMAKE_CXX_COMPILER_LAUNCHER=ccache \
    -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS=-fuse-ld=lld \
    -DSCALEMM_CUDA_ROOT="$cuda_root" "$@"
  cmake --build build --parallel "$(nproc)"
}
