include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"

def Smm_Dialect : Dialect {
  let name = "smm";
  let summary = "Scaled matrix products, stated as problems";
  let cppNamespace = "::scalemm::smm";
  let useDefaultAttributePrinterParser = 1;
}

def Smm_ScalingAttr : AttrDef<Smm_Dialect, "Scaling"> {
  let mnemonic = "scaling";
  let summary = "Which elements of an operand share a scale";
  let description = [{
    `real[r, k] = element[r, k] * scale[r / blockRows, k / blockK]`, times one
    more f32 if `global`, which with `per_row` is the row's own. A block extent of 0
    stands for the whole axis. An i4 element is first less its block's zero point: stored with `zeros`, or 8.

    ```mlir
    #smm.scaling<tensor, f32>
    #smm.scaling<row, f32>
    #smm.scaling<128x128, f32>
    #smm.scaling<1x16, f8E4M3FN, swizzled, global>
    #smm.scaling<1x32, f16, zeros>
    #smm.scaling<none>
    ```
  }];
  let parameters = (ins "int64_t":$blockRows, "int64_t":$blockK,
                        "::mlir::Type":$scaleType, "bool":$swizzled,
                        "bool":$global, "bool":$zeros, "bool":$perRow);
  let hasCustomAssemblyFormat = 1;
  let genVerifyDecl = 1;
}

def Smm_GemmOp : Op<Smm_Dialect, "gemm",
    [Symbol, DeclareOpInterfaceMethods<SymbolUserOpInterface>]> {
  let summary = "A scaled matrix product";
  let description = [{
    `D[M,N] = alpha * lhs[M,K] * rhs[N,K]^T + beta * C + bias`, on the real
    values of both operands. M, alpha and beta are given at launch. The bytes of
    an `mn_major` operand are stored transposed. The `activation`, the
    `function` and the `result_scale` follow in that order. With `varying_k`, one
    kernel serves a range of K.

    `groups` makes it so many products, in a `Grouping` of `Problem.h`. A `gate`
    makes one column from two, with the activation and any `gate_limit`,
    `gate_slope` and `gate_offset`. A result with a scaling is written quantised.

    Passes record their decisions as attributes: `arch` and the two sites, then
    `schedule`, then `transposed`. Under `transposed` the operands have changed
    places, so `lhs` is [N,K] and the product is D's transpose. A gemm that folds
    becomes two, whose `step` is `fallback` and `folded`.

    ```mlir
    smm.gemm @layer lhs(f8E4M3FN, #smm.scaling<1x128, f32>)
                    rhs(f8E4M3FN, #smm.scaling<128x128, f32>)
                    n = 7168 k = 2048 bias(bf16) -> bf16
    smm.gemm @experts lhs(f8E4M3FN, #smm.scaling<1x128, f32>)
                      rhs(f8E4M3FN, #smm.scaling<128x128, f32>)
                      n = 1536 k = 2048 groups("rows", 128)
                      activation("silu") gate("halves")
                      -> f8E4M3FN, #smm.scaling<1x128, f32>
    ```
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name,
    TypeAttr:$lhs_element, Smm_ScalingAttr:$lhs_scaling,
    TypeAttr:$rhs_element, Smm_ScalingAttr:$rhs_scaling,
    I64Attr:$n, I64Attr:$k, TypeAttr:$output,
    OptionalAttr<TypeAttr>:$bias, OptionalAttr<TypeAttr>:$c,
    UnitAttr:$device_alpha, UnitAttr:$fast_accum,
    OptionalAttr<I64Attr>:$expected_m,
    OptionalAttr<StrAttr>:$arch,
    OptionalAttr<StrAttr>:$lhs_site, OptionalAttr<StrAttr>:$rhs_site,
    OptionalAttr<StrAttr>:$schedule, UnitAttr:$transposed,
    UnitAttr:$lhs_mn_major, UnitAttr:$rhs_mn_major,
    OptionalAttr<StrAttr>:$activation,
    OptionalAttr<FlatSymbolRefAttr>:$function, UnitAttr:$result_scale,
    OptionalAttr<StrAttr>:$step, UnitAttr:$varying_k,
    OptionalAttr<StrAttr>:$grouping, OptionalAttr<I64Attr>:$groups,
    OptionalAttr<StrAttr>:$gate, OptionalAttr<F32Attr>:$gate_limit,
    OptionalAttr<F32Attr>:$gate_slope, OptionalAttr<F32Attr>:$gate_offset,
    OptionalAttr<Smm_ScalingAttr>:$output_scaling);
  let assemblyFormat = [{
    $sym_name
    `lhs` `(` $lhs_element `,` qualified($lhs_scaling) `)`
    (`mn_major` $lhs_mn_major^)?
    `rhs` `(` $rhs_element `,` qualified($rhs_scaling) `)`
    (`mn_major` $rhs_mn_major^)?
    `n` `=` $n `k` `=` $k
    (`groups` `(` $grouping^ `,` $groups `)`)?
    oilist(`bias` `(` $bias `)` | `c` `(` $c `)`
           | `activation` `(` $activation `)` | `function` `(` $function `)`
           | `gate` `(` $gate `)`)
    `->` $output (`,` qualified($output_scaling)^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Smm_FunctionOp : Op<Smm_Dialect, "function",
    [Symbol, IsolatedFromAbove, SingleBlock]> {
  let summary = "A function that a gemm applies to each element of its result";
  let description = [{
    ```mlir
    smm.function @softcap {
    ^bb0(%x: f32):
      %y = math.tanh %x : f32
      smm.yield %y
    }
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = "$sym_name attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Smm_AssemblyOp : Op<Smm_Dialect, "assembly", [HasParent<"FunctionOp">]> {
  let summary = "PTX statements that compute one f32 from another";
  let description = [{
    They read the register `input` and write `output`, in a scope of their own.
    A function in CUDA C++ becomes one of these.
  }];
  let arguments = (ins StrAttr:$text, F32:$input);
  let results = (outs F32:$result);
  let assemblyFormat = "$text `(` $input `)` attr-dict";
}

def Smm_YieldOp : Op<Smm_Dialect, "yield", [Terminator, HasParent<"FunctionOp">]> {
  let summary = "The new element";
  let description = "Ends an `smm.function`.";
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}
