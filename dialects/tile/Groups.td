// Many products in one kernel: which part of a tensor a work item sees.

def Tile_Bounds : Tile_Enum<"Bounds", "what the offsets hold",
    [["Ends", "ends"],     // each group's end; the next starts there
     ["Counts", "counts"], // each group's size; all start at 0
     ["Ids", "ids"]]>;     // each position's group

def Tile_CutsOp : Tile_Declaration<"cuts",
    "Read the groups' bounds, and keep them inside an extent"> {
  let description = [{
    They cut the work `along` an axis, or else K, whose blocks have `depth`
    elements. A group with no K still has one block. The table has three words
    for each group. The views that it is `clearing` become zero past the last
    end.

    It first waits for the stream's previous kernel, unless the offsets are
    `settled` by then.
  }];
  let arguments = (ins Tile_Bounds:$bounds, Tile_View:$offsets, I32:$extent,
      Tile_Buffer:$table, OptionalAttr<Tile_Axis>:$axis,
      OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$depth, UnitAttr:$settled,
      Variadic<Tile_View>:$cleared);
  let results = (outs Tile_Cuts:$result);
  let assemblyFormat = [{
    $bounds $offsets `of` $extent `in` $table
    oilist(`along` $axis | `depth` $depth | `settled` $settled)
    (`clearing` `(` $cleared^ `:` type($cleared) `)`)? attr-dict
    `:` type($offsets) `,` type($table)
  }];
  let hasVerifier = 1;
}

def Tile_GroupOp : Tile_Op<"group",
    "The current tile's place in the batch, and its part of the cut axis", [Pure]> {
  let results = (outs I32:$index, I32:$first, I32:$count);
}

def Tile_WindowOp : Tile_Op<"window", "A part of a view, or of a map's view",
    [Pure, AllTypesMatch<["whole", "result"]>, AttrSizedOperandSegments]> {
  let description = [{
    It is matrix `index` of a stack, whose `stride` a view must be given. `along`
    an axis it has `count` positions from `first`, which must start a block of
    columns. A map reaches past them unless it has `clip`.
  }];
  let arguments = (ins AnyTypeOf<[Tile_View, Tile_Map]>:$whole, Optional<I32>:$index,
      Optional<I64>:$stride, OptionalAttr<Tile_Axis>:$axis, Optional<I32>:$first,
      Optional<I32>:$count);
  let results = (outs AnyTypeOf<[Tile_View, Tile_Map]>:$result);
  let assemblyFormat = [{
    $whole (`at` $index^)? (`stride` $stride^)?
    (`along` $axis^ `[` $first `,` $count `]`)? attr-dict `:` type($whole)
  }];
  let hasVerifier = 1;
}

def Tile_SortOp : Tile_Op<"sort", "Give rows to the slots that have one id"> {
  let description = [{
    `ids` has a row for each slot: one word, or the two of an i64. Slots are
    ordered by id, and then as they stand. Those with this `id` get their places
    in `rows`, and `ends` the place after its last. Id 0 also writes -1 for the
    slots whose id has no row in `ends`. The scratch buffer has two words for
    each warp.
  }];
  let arguments = (ins Tile_View:$ids, I32:$id, Tile_View:$rows, Tile_View:$ends,
                       Tile_Buffer:$scratch);
  let assemblyFormat = [{
    $ids `for` $id `to` $rows `,` $ends `via` $scratch attr-dict
    `:` type($ids) `->` type($rows) `,` type($ends) `,` type($scratch)
  }];
  let hasVerifier = 1;
}

def Tile_IndexAtOp : Tile_Op<"index_at", "The first word of a row, which must exist"> {
  let description = [{
    It may precede `tile.await_predecessor`, if an earlier kernel wrote the word.
  }];
  let arguments = (ins Tile_View:$view, I32:$row);
  let results = (outs I32:$result);
  let assemblyFormat = "$view `[` $row `]` attr-dict `:` type($view)";
  let hasVerifier = 1;
}
