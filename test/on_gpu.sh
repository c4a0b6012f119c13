#!/usr/bin/env bash
# on_gpu.sh SCALEMM COMMAND...
# Runs the command if there is a GPU that we support, and else ends with 77.
# CTest's SKIP_REGULAR_EXPRESSION would also skip a failure that has its words.
info=$("$1" info) || exit
# A command that names Hopper needs one.
arch=
[[ "$*" != *"--arch sm_90a"* ]] || arch=sm_90a
grep -Eq "^GPU [0-9]+ +.*$arch, [0-9]+ SMs\$" <<<"$info" && exec "${@:2}"
echo "Skipped: this needs a GPU${arch:+ of $arch}"
exit 77
