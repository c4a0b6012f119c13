// RUN: scalemm-opt %s --tile-split-k --verify-diagnostics

// A skipped pass would leave a kernel that runs and is wrong.
// expected-error @+1 {{is the output of tile-apply-scales, but tile-split-k takes that of tile-inline-epilogue}}
tile.kernel @skipped after "tile-apply-scales" {
}

// expected-error @+1 {{is the output of tile-split-k, but tile-split-k takes that of tile-inline-epilogue}}
tile.kernel @repeated after "tile-split-k" {
}

// expected-error @+1 {{computes @orphan, but the module has no smm.gemm of that name}}
tile.kernel @orphan after "tile-inline-epilogue" {
}
