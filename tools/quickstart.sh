#!/usr/bin/env bash
# Installs what is missing, builds into build/, compiles a kernel and runs one.
set -euo pipefail
source "$(dirname "$0")/setup.sh"
(($# == 0)) || die "tools/quickstart.sh takes no arguments."

install_packages "${build_packages[@]}"
build -DSCALEMM_BUILD_TESTS=OFF

show() {
  printf '\n$ %s\n' "$*"
  "$@"
}

show build/bin/scalemm info
say "Compiling an NVFP4 kernel for SM100"
show build/bin/scalemm compile --arch sm_100a --a nvfp4 --b nvfp4 \
  --n 7168 --k 2048 --explain --emit cubin -o build/nvfp4.cubin
say "Running a GEMM against the reference: on a GPU, or else on the simulator"
show build/bin/scalemm check --cases 1 --simple --verbose \
  --a e4m3:1x128 --b e4m3:128x128 --m 256 --n 256 --k 512 --schedule split=1
say "Done. Next: build/bin/scalemm --help"
