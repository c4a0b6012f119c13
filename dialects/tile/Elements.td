// Work on each element of a tile. An epilogue and the three sweeps have one kind
// of region. Its argument is an element, as f32, and it holds scalar arithmetic
// and the ops below. So a GEMM and a quantiser scale and store in the same way.

def Tile_EpilogueOp : Tile_RegionOp<"epilogue", "Visit the sums of a tile's parts"> {
  let description = [{
    The tile starts `at` a position of the views that the region uses. A warp
    works on a strip's `width` columns at a time. A region that ends in a
    `tile.yield` replaces the sums.
  }];
  let arguments = (ins Variadic<Tile_Sums>:$fragments, I32:$row, I32:$column,
                       I32Attr:$width);
  let assemblyFormat = [{
    $fragments `at` `[` $row `,` $column `]` `width` $width attr-dict
    `:` type($fragments) $region
  }];
}

def Tile_PairOp : Tile_RegionOp<"pair", "Make one sum from every two of a tile's parts"> {
  let description = [{
    Along the axis, runs of `every` positions take turns to be the region's first
    argument and its second. The result is half as long, and its position is
    halved too. Both of a pair must be in one warp.
  }];
  let arguments = (ins Variadic<Tile_Sums>:$parts, Tile_Sums:$into, Tile_Axis:$axis,
                       I32Attr:$every);
  let assemblyFormat = [{
    $parts `into` $into `along` $axis `every` $every attr-dict
    `:` type($parts) `->` type($into) $region
  }];
}

// A sweep's thread takes runs of neighbours along a row, so the columns of the
// row-major views that it loads and stores must be whole runs, and aligned.
class Tile_SweepOp<string mnemonic, string text, Type source, dag more, string format>
    : Tile_RegionOp<mnemonic, text> {
  let arguments = !con((ins source:$source, I32:$row), more);
  // The largest magnitude that this thread met, unless a `tile.measure` says otherwise.
  let results = (outs F32:$largest);
  let assemblyFormat = "$source `at` `[` $row " # format
                       # " attr-dict `:` type($source) $region";
}

def Tile_SweepSquareOp : Tile_SweepOp<"sweep_square",
    "Visit a square buffer, or its transpose, in runs of 16", Tile_Buffer,
    (ins I32:$column, I32:$rows, UnitAttr:$transposed, UnitAttr:$blocks),
    "`,` $column `]` `of` $rows oilist(`transposed` $transposed | `blocks` $blocks)"> {
  let description = [{
    Rows from `rows` on may be left out. With `blocks`, the result is the
    largest magnitude of the 32x32 block in which the thread's runs lie.
  }];
}

def Tile_SweepRowOp : Tile_SweepOp<"sweep_row",
    "Visit one row of a view, in runs of 16", Tile_View,
    (ins UnitAttr:$singly), "`]` (`singly` $singly^)?"> {
  let description = "A thread reads 128 bytes at a time, or `singly` one run.";
}

def Tile_SweepTileOp : Tile_SweepOp<"sweep_tile",
    "Visit 8 rows of 32 runs with each warp", Tile_View,
    (ins I32:$column, I32Attr:$run), "`,` $column `]` `run` $run">;

def Tile_ElementOp : Tile_Op<"element",
    "A buffer's value for the element's row, or its column",
    [Pure, HasParent<"EpilogueOp">]> {
  let description = "The slot must be held until the epilogue is done.";
  let arguments = (ins Tile_Buffer:$buffer, I32:$slot, Tile_Axis:$axis);
  let results = (outs F32:$result);
  let assemblyFormat = "$buffer `[` $slot `]` `along` $axis attr-dict `:` type($buffer)";
  let hasVerifier = 1;
}

class Tile_ElementwiseOp<string mnemonic, string text, list<Trait> traits = []>
    : Tile_Op<mnemonic, text, traits #
        [ParentOneOf<["EpilogueOp", "SweepSquareOp", "SweepRowOp", "SweepTileOp"]>]>;

def Tile_MatrixElementOp : Tile_ElementwiseOp<"matrix_element",
    "A view's value at the element's position", [Pure]> {
  let description = "Zero, with no access to memory, outside it or unless `enabled`.";
  let arguments = (ins Tile_View:$view, Optional<I1>:$enabled);
  let results = (outs F32:$result);
  let assemblyFormat = "$view (`if` $enabled^)? attr-dict `:` type($view)";
}

def Tile_AmaxOp : Tile_ElementwiseOp<"amax",
    "The largest magnitude in the element's block of so many columns", [Pure]> {
  let description = "It is NaN if any is.";
  let arguments = (ins F32:$value, I32Attr:$columns);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `over` $columns attr-dict";
  let hasVerifier = 1;
}

def Tile_MeasureOp : Tile_Op<"measure", "Make a sweep's result that of this value",
    [HasParent<"SweepRowOp">]> {
  let description = [{
    That is its largest magnitude, or the sum of its `squares`. It must be zero
    past the row's end.
  }];
  let arguments = (ins F32:$value, UnitAttr:$squares);
  let assemblyFormat = "(`squares` $squares^)? $value attr-dict";
  let hasVerifier = 1;
}

class Tile_CtaReductionOp<string mnemonic, string text> : Tile_Op<mnemonic, text> {
  let description = "The scratch buffer has a word for each warp, and serves once.";
  let arguments = (ins F32:$value, Tile_Buffer:$scratch);
  let results = (outs F32:$result);
  let assemblyFormat = "$value `via` $scratch attr-dict `:` type($scratch)";
  let hasVerifier = 1;
}

def Tile_MaxInCtaOp
    : Tile_CtaReductionOp<"max_in_cta", "The largest of all threads' magnitudes">;
def Tile_SumInCtaOp
    : Tile_CtaReductionOp<"sum_in_cta", "The sum of all threads' values, in a fixed order">;

def Tile_ScaleRule : Tile_Enum<"ScaleRule", "how a magnitude becomes a scale",
    [["Exact", "exact"], ["PowerOfTwo", "power_of_two"], // f32
     ["Floor", "floor"], ["Ceil", "ceil"], ["Even", "even"], ["Rceil", "rceil"], // e8m0
     ["E4M3", "e4m3"],
     ["Global", "global"], // the f32 above e4m3 scales
     ["Given", "given"]]>; // the value is an f32 scale already

def Tile_ScaleOp : Tile_Op<"scale", "A block's scale, from its largest magnitude",
    [Pure]> {
  let description = [{
    `code` holds the bits to store, and `multiplier` takes a value to an
    `element`. An e4m3 scale may stand `under` the two results of a global one.
    docs/quantize.md has the rules.
  }];
  let arguments = (ins Tile_ScaleRule:$rule, F32:$amax, TypeAttr:$element,
                       Variadic<AnyTypeOf<[I32, F32]>>:$global);
  let results = (outs I32:$code, F32:$multiplier);
  let assemblyFormat = [{
    $rule $amax `for` $element (`under` `(` $global^ `:` type($global) `)`)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_ApplyOp : Tile_RegionOp<"apply", "A long function of the element",
    [HasParent<"EpilogueOp">, IsolatedFromAbove]> {
  let description = [{
    Its code is repeated only `copies` times, in a loop over the registers.
  }];
  let arguments = (ins F32:$input, ConfinedAttr<I32Attr, [IntPositive]>:$copies);
  let results = (outs F32:$result);
  let assemblyFormat = "$input `copies` $copies attr-dict-with-keyword $region";
}

def Tile_YieldOp : Tile_Op<"yield", "The result of its region",
    [Pure, Terminator, ParentOneOf<["ApplyOp", "EpilogueOp", "PairOp"]>]> {
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}

def Tile_StoreOp : Tile_ElementwiseOp<"store",
    "Write a value at the element's position, unless that is outside the view",
    [AttrSizedOperandSegments]> {
  let description = [{
    An f32 is rounded to the view's element, to nearest even; FP8 and FP4
    saturate. A view with blocks takes each block's first value, as `tile.put`
    does. With a `map`, values go through `staging` to the copy engine. With
    `staging` alone they stay there, for a `tile.flush`.
  }];
  let arguments = (ins AnyTypeOf<[I32, F32]>:$value, Tile_View:$view,
                       Optional<Tile_Buffer>:$staging, Optional<Tile_Map>:$map,
                       Optional<I1>:$enabled, UnitAttr:$max);
  let assemblyFormat = [{
    (`max` $max^)? $value `to` $view (`via` `(` $staging^ `:` type($staging) `)`)?
    (`with` $map^)? (`if` $enabled^)? attr-dict `:` type($value) `,` type($view)
  }];
  let hasVerifier = 1;
}
