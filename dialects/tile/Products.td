// From operands in shared memory to sums in registers.

def Tile_FragmentOp : Tile_Op<"fragment",
    "Registers for the part of the tile that starts `at` a position"> {
  let description = "They start undefined, or as `zeroed`.";
  let arguments = (ins I32Attr:$row, I32Attr:$column, UnitAttr:$zeroed);
  let results = (outs Tile_Sums:$result);
  let assemblyFormat = [{
    `at` $row `,` $column (`zeroed` $zeroed^)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

def Tile_ReadOp : Tile_Op<"read", "This thread's registers of a fragment"> {
  let description = "Strip by strip, each in the order of wgmma's operands.";
  let arguments = (ins Tile_Fragment:$fragment);
  let results = (outs Variadic<AnyTypeOf<[F32, I32]>>:$values);
  let assemblyFormat = [{
    $fragment attr-dict `:` type($fragment)
    `` custom<Registers>(ref(type($fragment)), type($values))
  }];
}

def Tile_WriteOp : Tile_Op<"write", "Replace this thread's registers of a fragment"> {
  let arguments = (ins Tile_Sums:$fragment, Variadic<F32>:$values);
  let assemblyFormat = "`(` $values `)` `to` $fragment attr-dict `:` type($fragment)";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Operands that the tensor core cannot read as they are
//===----------------------------------------------------------------------===//

// A buffer of scales or zero points holds a whole word of each row. If that
// spans several K blocks, `from` is the first column of this one. `group` is how
// many i4 elements share a scale, or 0 for a row's.
class Tile_StageReadOp<string mnemonic, string text, dag more, string format,
                       string types = "">
    : Tile_Op<mnemonic, text, [AttrSizedOperandSegments]> {
  let arguments = !con((ins Tile_Buffer:$stage, I32:$slot,
                            Optional<Tile_Buffer>:$scales, Optional<Tile_Buffer>:$zeros,
                            Optional<I32>:$from,
                            DefaultValuedAttr<I32Attr, "0">:$group, UnitAttr:$in_order),
                       more);
  let assemblyFormat = [{
    $stage `[` $slot `]` (`by` `(` $scales^ `:` type($scales) `)`)?
    (`zeros` `(` $zeros^ `:` type($zeros) `)`)? (`group` $group^)? (`from` $from^)?
    (`in_order` $in_order^)?
  }] # format # " attr-dict `:` type($stage) " # types;
  let hasVerifier = 1;
}

def Tile_ConvertOp : Tile_StageReadOp<"convert",
    "Turn a stage of an operand into what the tensor core reads",
    (ins Tile_Buffer:$to, I32:$to_slot), "`to` $to `[` $to_slot `]`", "`,` type($to)"> {
  let description = [{
    The result is K-major. If it has 16 bits, the elements are decoded and
    multiplied by their `scales`. Unless `in_order`, K is permuted within the
    block, in the same way for both operands and as in `tile.decode`. With e4m3
    scales, the values come out 2^7 times too small. A bf16 result that is two or
    three times as wide as the stage has terms side by side, whose sum is exact.

    A k_major stage may be its own result, and is then only permuted.
  }];
}

def Tile_ReadRowsOp : Tile_StageReadOp<"read_rows",
    "Read one part's rows of a stage, with their scales",
    (ins I32Attr:$row), "`at` $row"> {
  let description = [{
    Each warp takes 16 rows. The copy engine may refill the slot only once an
    MMA has used all of them: a release alone can overtake the reads.
  }];
  let results = (outs Tile_Vector:$result);
}

// MXFP4 as e5m2. A run is the 32 elements that share a scale.
class Tile_RunOp<string mnemonic, string text, dag more, string format,
                 string types = ""> : Tile_Op<mnemonic, text> {
  let arguments = !con((ins Tile_Buffer:$stage, I32:$slot, Tile_Buffer:$scales,
                            I32Attr:$row), more);
  let assemblyFormat = "$stage `[` $slot `]` `by` $scales `at` $row " # format
                       # " attr-dict `:` type($stage) `,` type($scales) " # types;
  let hasVerifier = 1;
}

def Tile_FitsOp : Tile_RunOp<"fits",
    "Whether e5m2 holds a warpgroup's rows of an MXFP4 stage", (ins), ""> {
  let description = [{
    It does if every run is zeros, or has a scale from 2^-21 to 2^5, and no scale
    is NaN. The warpgroup's threads all get the same answer.
  }];
  let results = (outs I1:$result);
}

def Tile_RescaleOp : Tile_RunOp<"rescale",
    "Multiply each row of a product by the scale of one of its runs",
    (ins I32:$run, Tile_Sums:$fragment), "`run` $run `into` $fragment",
    "`,` type($fragment)">;

def Tile_DecodeOp : Tile_Op<"decode",
    "Decode half of a `tile.read_rows` to 16 bits, or MXFP4 to e5m2"> {
  let description = [{
    As e5m2, the values are 2^8 times too large, and right only where
    `tile.fits` says so. With `only`, it gives one run with no scale, which
    always fits, and zeros for the other three.
  }];
  let arguments = (ins Tile_Vector:$rows, I32Attr:$half, Optional<I32>:$only);
  let results = (outs Tile_Fragment:$result);
  let assemblyFormat = [{
    $rows `half` $half (`only` $only^)? attr-dict `:` qualified(type($result))
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// The tensor core
//===----------------------------------------------------------------------===//

def Tile_StageScalesOp : Tile_Op<"stage_scales", "Copy scale chunks into tensor memory"> {
  let description = "Asynchronous, and in order with this thread's MMAs.";
  let arguments = (ins Tile_Buffer:$chunks, I32:$slot, Tile_Buffer:$to);
  let assemblyFormat = [{
    $chunks `[` $slot `]` `to` $to attr-dict `:` type($chunks) `,` type($to)
  }];
  let hasVerifier = 1;
}

def Tile_MmaOp : Tile_Op<"mma", "Multiply one K block, asynchronously",
    [AttrSizedOperandSegments]> {
  let description = [{
    `into = (accumulate ? into : 0) + lhs[row.., :] * rhs[column.., k..]^T`.

    The tensor core applies the two `scales`, if given: buffers in tensor memory,
    or a `tile.load` along the rows and one along the columns. Those of `rhs` start
    `shift` rows into their buffer. When `short` holds, only the first `depth`
    elements of K count: the others are zeros, but their scales may be NaN.
  }];
  let arguments = (ins AnyTypeOf<[Tile_Buffer, Tile_Fragment]>:$lhs,
      Optional<I32>:$lhs_slot, Tile_Buffer:$rhs, I32:$rhs_slot,
      AnyTypeOf<[Tile_Buffer, Tile_Sums]>:$into, Optional<I32>:$into_slot,
      I1:$accumulate, Variadic<AnyTypeOf<[Tile_Buffer, Tile_Vector]>>:$scales,
      Optional<I32>:$shift,
      Optional<I1>:$is_short, I32Attr:$row, I32Attr:$column,
      DefaultValuedAttr<I32Attr, "0">:$k, DefaultValuedAttr<I32Attr, "0">:$depth);
  let assemblyFormat = [{
    $lhs (`[` $lhs_slot^ `]`)? `,` $rhs `[` $rhs_slot `]` `at` $row `,` $column
    (`k` $k^)? `into` $into (`[` $into_slot^ `]`)? `accumulate` $accumulate
    (`scales` `(` $scales^ `:` type($scales) `)`)? (`shift` $shift^)?
    (`short` $is_short^)? (`depth` $depth^)? attr-dict
    `:` type($lhs) `,` type($rhs) `->` type($into)
  }];
  let hasVerifier = 1;
}

def Tile_AwaitOp : Tile_Op<"await", "Wait until the MMAs into a fragment have landed"> {
  let description = [{
    Nothing may read the fragment between an MMA and this. The warp's last
    `pending` MMAs, which are into other fragments, may still run.
  }];
  let arguments = (ins Tile_Sums:$fragment, DefaultValuedAttr<I32Attr, "0">:$pending);
  let assemblyFormat = "$fragment (`pending` $pending^)? attr-dict `:` type($fragment)";
}

def Tile_AwaitEarlierOp : Tile_Op<"await_earlier",
    "Wait until all of this warp's MMAs but the last have landed"> {
  let description = "Their operands may then be overwritten.";
}

//===----------------------------------------------------------------------===//
// Sums
//===----------------------------------------------------------------------===//

class Tile_BufferedOp<string mnemonic, string text, string word, dag more = (ins),
                      string format = ""> : Tile_Op<mnemonic, text> {
  let arguments = !con((ins Tile_Buffer:$buffer, I32:$slot, Tile_Sums:$fragment), more);
  let assemblyFormat = "$buffer `[` $slot `]` `" # word # "` $fragment " # format
                       # " attr-dict `:` type($buffer) `,` type($fragment)";
  let hasVerifier = 1;
}

def Tile_Portion : Tile_Enum<"Portion", "some columns of an accumulator",
    [["Overlap", "overlap"], ["Rest", "rest"]]>;

def Tile_FetchOp : Tile_BufferedOp<"fetch", "Read an accumulator out of tensor memory",
    "into", (ins OptionalAttr<Tile_Portion>:$portion), "(`only` $portion^)?"> {
  let description = [{
    The columns that were read may be overwritten straight afterwards. Of two
    overlapping slots, a `portion` is the columns that both have, or the rest.
  }];
}

def Tile_SendOp : Tile_BufferedOp<"send",
    "Write a partial sum into the split leader's buffer", "from",
    (ins Optional<I32>:$barrier, UnitAttr:$chained),
    "(`chained` $chained^)? (`signal` $barrier^)?"> {
  let description = [{
    The buffer holds a tile for each follower, one below the other. A `chained`
    sum goes to the CTA before this one, whose buffer holds one tile. It is
    asynchronous, and channel lowering supplies the `barrier`.
  }];
}

def Tile_ReceiveOp : Tile_BufferedOp<"receive",
    "Add the partial sums that the other CTAs sent", "into",
    (ins UnitAttr:$chained), "(`chained` $chained^)?"> {
  let description = "They are added in rank order, so the sum is repeatable.";
}

def Tile_LoadOp : Tile_BufferedOp<"load",
    "Read the scales that a fragment's rows, or its columns, need", "for",
    (ins Tile_Axis:$axis), "`along` $axis"> {
  let description = [{
    They are f32 for `tile.promote`, or a K block's MX or NV scales for `tile.mma`.
    The slot may be released straight afterwards.
  }];
  let results = (outs Tile_Vector:$result);
}

def Tile_PromoteOp : Tile_Op<"promote",
    "Scale one K block's product and add it to the total",
    [AllTypesMatch<["total", "partial"]>]> {
  let description = [{
    `total[i, j] += product(scales at [i, j]) * partial[i, j]`, in f32. The
    scales must be constant over the range of K that gave `partial`.
  }];
  let arguments = (ins Tile_Sums:$partial, Tile_Sums:$total,
                       Variadic<Tile_Vector>:$scales);
  let assemblyFormat = "$partial `into` $total (`by` $scales^)? attr-dict `:` type($total)";
  let hasVerifier = 1;
}
