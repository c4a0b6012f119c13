include "dialects/smm/Smm.td"

def Smm_QuantizeOp : Op<Smm_Dialect, "quantize", [Symbol]> {
  let summary = "Turn a matrix into elements and scales";
  let description = [{
    `element[r, k] = round(source[r, k] / scale)`, where each scale follows from
    the largest magnitude in its block. Both extents are given at launch.

    `axes` is `rows` (the default), `columns` for the transpose, or `both`.
    `rounding` is `floor` (the default), `ceil`, `even` or `rceil`.
    A `prologue` quantises a function of each row: `rms_norm`, `add_rms_norm`,
    or `gate` with its `activation`.

    A scale that spans more than a tile takes several kernels. An op with a
    `step` stands for one of them.

    ```mlir
    smm.quantize @cast bf16 -> f8E4M3FN, #smm.scaling<1x32, f8E8M0FNU>
        {axes = "both", rounding = "rceil"}
    ```
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name, TypeAttr:$source,
    TypeAttr:$element, Smm_ScalingAttr:$scaling,
    OptionalAttr<StrAttr>:$axes, OptionalAttr<StrAttr>:$rounding,
    UnitAttr:$square_blocks, UnitAttr:$power_of_two, UnitAttr:$static_scale,
    OptionalAttr<StrAttr>:$prologue, OptionalAttr<StrAttr>:$activation,
    OptionalAttr<StrAttr>:$step);
  let assemblyFormat = [{
    $sym_name $source `->` $element `,` qualified($scaling) attr-dict
  }];
}

def Smm_DequantizeOp : Op<Smm_Dialect, "dequantize", [Symbol]> {
  let summary = "Expand elements and scales to their real values";
  let description = [{
    `output[r, k] = element[r, k] * scale * global scale`, in f32.

    ```mlir
    smm.dequantize @expand f8E4M3FN, #smm.scaling<row, f32> -> bf16
    ```
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name, TypeAttr:$element, Smm_ScalingAttr:$scaling,
    TypeAttr:$output);
  let assemblyFormat = [{
    $sym_name $element `,` qualified($scaling) `->` $output attr-dict
  }];
}

def Smm_SwizzleOp : Op<Smm_Dialect, "swizzle", [Symbol]> {
  let summary = "Move one-byte scales between their two layouts";
  let description = [{
    From plain to swizzled, with zeros as padding, or back if `inverse`.

    ```mlir
    smm.swizzle @unswizzle {inverse}
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, UnitAttr:$inverse);
  let assemblyFormat = "$sym_name attr-dict";
}

def Smm_DispatchOp : Op<Smm_Dialect, "dispatch", [Symbol]> {
  let summary = "Copy each token to a row for each of its experts";
  let description = [{
    A token has `top_k` slots, each with an expert's id. The slots are sorted by
    id, which gives each one a row and each expert an end. A slot whose id is no
    expert's has row -1. The tokens are then quantised into those rows, or copied
    if there is no scaling, first times the router's `weights` if there are any.

    ```mlir
    smm.dispatch @tokens bf16 -> f8E4M3FN, #smm.scaling<1x128, f32>
        experts = 128 top_k = 8 {wide_ids}
    ```
  }];
  let arguments = (ins
    SymbolNameAttr:$sym_name, TypeAttr:$source,
    TypeAttr:$element, Smm_ScalingAttr:$scaling, I64Attr:$experts, I64Attr:$top_k,
    OptionalAttr<TypeAttr>:$weights, UnitAttr:$wide_ids,
    OptionalAttr<StrAttr>:$rounding, UnitAttr:$static_scale);
  let assemblyFormat = [{
    $sym_name $source `->` $element `,` qualified($scaling)
    `experts` `=` $experts `top_k` `=` $top_k (`weights` `(` $weights^ `)`)? attr-dict
  }];
}

def Smm_CombineOp : Op<Smm_Dialect, "combine", [Symbol]> {
  let summary = "Sum the rows that a dispatch gave each token";
  let description = [{
    In f32 and in the order of the slots, times the router's `weights` if there
    are any.

    ```mlir
    smm.combine @tokens bf16 top_k = 8 weights(f32)
    ```
  }];
  let arguments = (ins SymbolNameAttr:$sym_name, TypeAttr:$source, I64Attr:$top_k,
                       OptionalAttr<TypeAttr>:$weights);
  let assemblyFormat = [{
    $sym_name $source `top_k` `=` $top_k (`weights` `(` $weights^ `)`)? attr-dict
  }];
}
