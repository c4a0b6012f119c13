// Where data lies, and how it moves. Positions in a view count elements, and
// strides bytes.

def Tile_ParameterKind : Tile_Enum<"ParameterKind", "what a parameter holds",
    [["Scalar", "scalar"], ["Pointer", "pointer"],
     ["RowStride", "row_stride"], ["ColumnStride", "column_stride"],
     ["GroupStride", "group_stride"]]>;

def Tile_ParameterOp : Tile_Op<"parameter",
    "A value that the launcher takes from a caller's argument", [Pure]> {
  let description = "Equal ops are one parameter. `plus` moves a pointer on.";
  let arguments = (ins Tile_ParameterKind:$kind, StrAttr:$argument,
                       DefaultValuedAttr<I64Attr, "0">:$offset);
  let results = (outs AnyTypeOf<[I64, F32]>:$result);
  let assemblyFormat = "$kind $argument (`plus` $offset^)? attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_SizeOp : Tile_Op<"size", "A size that is given at launch", [Pure]> {
  let description = "`ceil(size / divisor) * factor`, which the launcher works out.";
  let arguments = (ins StrAttr:$size,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$divisor,
      DefaultValuedAttr<ConfinedAttr<I64Attr, [IntPositive]>, "1">:$factor);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = [{
    $size (`by` $divisor^)? (`times` $factor^)? attr-dict `:` type($result)
  }];
  let hasVerifier = 1;
}

def Tile_WorkspaceOp : Tile_Declaration<"workspace",
    "The scratch memory that the module's kernels need"> {
  let description = [{
    It has `fixed + rows * row_bytes` bytes. Where that would pass a `limit`,
    the launcher cuts M into pieces.
  }];
  let arguments = (ins I32:$rows, I64:$row_bytes, I64Attr:$fixed,
                       DefaultValuedAttr<I64Attr, "0">:$limit);
  let assemblyFormat = [{
    $fixed `plus` $rows `times` $row_bytes (`limit` $limit^)? attr-dict
  }];
}

def Tile_ViewOp : Tile_Labelled<"view", "A matrix in global memory"> {
  let description = [{
    With `pairs`, its rows come in turn from the two halves of the stored ones,
    so many at a time. The halves are the even and the odd rows if `adjacent`.
  }];
  let arguments = (ins StrAttr:$label, I64:$base, I32:$rows, I32:$columns,
                       Variadic<I64>:$strides,
                       DefaultValuedAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">:$pairs,
                       UnitAttr:$adjacent);
  let results = (outs Tile_View:$result);
  let assemblyFormat = [{
    $label $base `[` $rows `,` $columns `]` `strides` `[` $strides `]`
    oilist(`pairs` $pairs | `adjacent` $adjacent) attr-dict
    `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_BufferOp : Tile_Labelled<"buffer", "Shared or tensor memory"> {
  let arguments = (ins StrAttr:$label, OptionalAttr<I32Attr>:$offset);
  let results = (outs Tile_Buffer:$result);
  let assemblyFormat = "$label attr-dict `:` qualified(type($result))";
}

def Tile_AddressOp : Tile_Op<"address",
    "Where a buffer, a channel's barriers or a tensor map start", [Pure]> {
  let arguments = (ins AnyTypeOf<[Tile_Buffer, Tile_Channel, Tile_Map]>:$of);
  let results = (outs AnyTypeOf<[I32, I64]>:$result);
  let assemblyFormat = "$of attr-dict `:` type($of) `->` type($result)";
}

//===----------------------------------------------------------------------===//
// The copy engine
//===----------------------------------------------------------------------===//

def Tile_Sharers : Tile_Enum<"Sharers", "the CTAs that need the same data",
    [["Rows", "rows"],
     ["Columns", "columns"], // one half of them each, in a pair
     ["AllColumns", "all_columns"]]>;

def Tile_TensorMapOp : Tile_Declaration<"tensor_map",
    "The copy engine's way between a view and a buffer"> {
  let description = [{
    The launcher builds it, so the view must be made of constants, sizes and
    parameters. With `multicast`, the CTAs that need the same data each copy a
    slice of it, to all. Where `streamed` is true, what it copies is the first to
    leave L2.

    For a `tile.window`, it may span a `stack` of its argument's matrices, and
    `clip` an axis at each window's end.
  }];
  let arguments = (ins Tile_View:$view, Tile_Buffer:$buffer,
                       OptionalAttr<Tile_Sharers>:$multicast, Optional<I1>:$streamed,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$stack,
                       OptionalAttr<Tile_Axis>:$clip);
  let results = (outs Tile_Map:$result);
  let assemblyFormat = [{
    $view `,` $buffer (`multicast` $multicast^)? (`streamed` $streamed^)?
    oilist(`stack` $stack | `clip` $clip)
    attr-dict `:` type($view) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

def Tile_CopyOp : Tile_Op<"copy", "Fill a slot of a map's buffer, asynchronously"> {
  let description = [{
    Positions outside the view read as zero. Channel lowering supplies the
    `barrier`.
  }];
  let arguments = (ins Tile_Map:$map, I32:$row, I32:$column, I32:$slot,
                       Optional<I32>:$barrier);
  let assemblyFormat = [{
    $map `[` $row `,` $column `]` `to` $slot (`signal` $barrier^)? attr-dict
  }];
}

def Tile_PrefetchOp : Tile_Op<"prefetch",
    "Bring what a like `tile.copy` would read into L2"> {
  let arguments = (ins Tile_Map:$map, I32:$row, I32:$column);
  let assemblyFormat = "$map `[` $row `,` $column `]` attr-dict";
}

//===----------------------------------------------------------------------===//
// Copies by threads
//===----------------------------------------------------------------------===//

def Tile_GatherOp : Tile_Op<"gather", "Fill a slot with a view's stored values"> {
  let description = [{
    From a strided view it takes one value for each row, as f32. From any other
    it takes whole words, with zeros past the view's last column. Rows past the view's end
    repeat its last. An `async` gather needs aligned words, and a `hint`
    only brings the values into L2.
  }];
  let arguments = (ins Tile_View:$view, I32:$row, Optional<I32>:$column,
                       Tile_Buffer:$buffer, I32:$slot, UnitAttr:$async,
                       UnitAttr:$hint);
  let assemblyFormat = [{
    oilist(`async` $async | `hint` $hint) $view `[` $row (`,` $column^)? `]`
    `to` $buffer `[` $slot `]` attr-dict `:` type($view) `,` type($buffer)
  }];
  let hasVerifier = 1;
}

class Tile_MoveOp<string mnemonic, string text, Type from, Type to,
                  dag more = (ins), string format = ""> : Tile_Op<mnemonic, text> {
  let arguments = !con((ins from:$from, to:$to, I32:$row, I32:$column), more);
  let assemblyFormat = "$from `to` $to `at` `[` $row `,` $column `]`" # format
                       # " attr-dict `:` type($from) `,` type($to)";
  let hasVerifier = 1;
}

def Tile_StageOp : Tile_MoveOp<"stage", "Start to fill a square buffer",
    Tile_View, Tile_Buffer> {
  let description = "Positions outside the view read as zero. `tile.sync` waits.";
}

def Tile_FlushOp : Tile_MoveOp<"flush", "Write out a tile that stores left in a buffer",
    Tile_Buffer, Tile_View, (ins Optional<Tile_Map>:$map), "(`with` $map^)?"> {
  let description = "Boxes need a map. It blocks until the buffer has been read.";
}

def Tile_SwizzleOp : Tile_MoveOp<"swizzle",
    "Move 128 rows of 32 scales between the plain and the swizzled layout",
    Tile_View, Tile_View> {
  let description = "The swizzled layout's padding is written as zeros.";
}

def Tile_ClearOp : Tile_Op<"clear", "Fill a buffer of chunks with zeros"> {
  let arguments = (ins Tile_Buffer:$buffer);
  let assemblyFormat = "$buffer attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

def Tile_GetOp : Tile_Op<"get", "The value at a position of a view, or 0 outside it"> {
  let arguments = (ins Tile_View:$view, I32:$row, I32:$column, I1:$enabled);
  let results = (outs F32:$result);
  let assemblyFormat = [{
    $view `[` $row `,` $column `]` `if` $enabled attr-dict `:` type($view)
  }];
}

def Tile_PutOp : Tile_Op<"put", "Write one stored value, unless it is outside the view"> {
  let description = "With `max`, an atomic maximum of bits takes the place of the write.";
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value, Tile_View:$view, I32:$row,
                       I32:$column, I1:$enabled, UnitAttr:$max);
  let assemblyFormat = [{
    (`max` $max^)? $value `to` $view `[` $row `,` $column `]` `if` $enabled
    attr-dict `:` type($value) `,` type($view)
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Rewriting whole operands. All warps of the grid share the work.
//===----------------------------------------------------------------------===//

def Tile_ExpandOp : Tile_Op<"expand", "Decode an operand to bf16"> {
  let description = [{
    The result's rows are dense, hold whole K blocks, and are as `tile.convert`
    would leave them. A column-major operand is FP8, with a constant number of rows
    that is a multiple of 4. The scratch buffer has a slot for each warp.
  }];
  let arguments = (ins Tile_View:$from, Optional<Tile_View>:$scales, Tile_View:$to,
                       Tile_Buffer:$scratch);
  let assemblyFormat = [{
    $from (`by` `(` $scales^ `:` type($scales) `)`)? `to` $to `via` $scratch
    attr-dict `:` type($from) `,` type($to) `,` type($scratch)
  }];
  let hasVerifier = 1;
}

def Tile_FoldOp : Tile_Op<"fold", "Rewrite MXFP4 as e5m2 with one scale for each row"> {
  let description = [{
    The result is 1 in a thread that met a value which this cannot hold exactly.
    The first row goes to the warp that would follow `skipped` rows.
  }];
  let arguments = (ins Tile_View:$from, Tile_View:$scales, Tile_View:$to,
                       Tile_View:$to_scales, I32:$skipped);
  let results = (outs I32:$inexact);
  let assemblyFormat = [{
    $from `,` $scales `to` $to `,` $to_scales `after` $skipped attr-dict
    `:` type($from) `,` type($scales) `->` type($to) `,` type($to_scales)
  }];
  let hasVerifier = 1;
}

def Tile_FlagOp : Tile_Op<"flag", "Note the largest value of each CTA's threads"> {
  let description = [{
    The CTAs write all of the view's row between them, so it needs no clearing.
  }];
  let arguments = (ins I32:$value, Tile_View:$flags, Tile_Buffer:$scratch);
  let assemblyFormat = [{
    $value `in` $flags `via` $scratch attr-dict `:` type($flags) `,` type($scratch)
  }];
  let hasVerifier = 1;
}

def Tile_RequireOp : Tile_Declaration<"require",
    "End the kernel unless any flag is set, or unless none is"> {
  let description = "It first waits for the stream's previous kernel.";
  let arguments = (ins Tile_View:$flags, UnitAttr:$none);
  let assemblyFormat = "(`none` $none^) : (`any`)? $flags attr-dict `:` type($flags)";
  let hasVerifier = 1;
}
