#!/usr/bin/env bash
# Runs every check of the installed package that needs a GPU, and goes on after a failure.
# It needs pytest, torchao, safetensors, transformers, accelerate and peft.
# Arguments go to examples/gpt2.py.
cd "$(dirname "$0")/../.." || exit
status=0
python examples/host_time.py || status=1
python examples/gpt2.py "$@" &
jobs=($!)
python examples/train.py &
jobs+=($!)
workers=()
! python -c 'import xdist' 2>/dev/null || workers=(-n 10 --dist worksteal)
# That test counts the kernels in its cache, and so needs one to itself.
alone=leaves_nothing_to_compile
OMP_NUM_THREADS=1 python -m pytest -q -m gpu --tb=short -k "not $alone" "${workers[@]}" || status=1
for job in "${jobs[@]}"; do wait "$job" || status=1; done
cache=$(mktemp -d)
SCALEMM_CACHE_DIR=$cache python -m pytest -q -m gpu --tb=short -k $alone || status=1
rm -r "$cache"
exit $status
