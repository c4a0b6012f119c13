include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpBase.td"
include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let summary = "The structure of a kernel: warp roles joined by channels";
  let cppNamespace = "::scalemm::tile";
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits>;

class Tile_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases),
                           I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::scalemm::tile";
}

def Tile_Axis : Tile_Enum<"Axis", "a side of the tile",
    [["Rows", "rows"], ["Columns", "columns"]]>;

def Tile_Sharers : Tile_Enum<"Sharers", "the CTAs that need the same data",
    [["Rows", "rows"],
     ["Columns", "columns"], // one half of them each, in a pair
     ["AllColumns", "all_columns"]]>;

def Tile_Signal : Tile_Enum<"Signal", "the work that a signal follows",
    [["Warp", "warp"],       // the warp's own loads and stores
     ["Writes", "writes"],   // its stores, which the tensor core reads next
     ["Copies", "copies"],   // tile.copy
     ["Gathers", "gathers"], // asynchronous tile.gather
     ["Sends", "sends"],     // tile.send
     ["Mma", "mma"],         // tile.mma and tile.stage_scales
     ["Fetches", "fetches"]]>; // tile.fetch

def Tile_Ctas : Tile_Enum<"Ctas", "CTAs of the cluster",
    [["Self", "self"],
     ["PairLeader", "pair_leader"],
     ["Pair", "pair"],
     ["Sharers", "sharers"], // all that work on the same range of K
     ["SplitLeader", "split_leader"],
     ["SplitFollowers", "split_followers"]]>;

def Tile_Portion : Tile_Enum<"Portion", "some columns of an accumulator",
    [["Overlap", "overlap"], ["Rest", "rest"]]>;

def Tile_ParameterKind : Tile_Enum<"ParameterKind", "what a parameter holds",
    [["M", "m"], ["Scalar", "scalar"], ["Pointer", "pointer"],
     ["RowStride", "row_stride"], ["ColumnStride", "column_stride"],
     ["Phase", "phase"]]>;

def Tile_ChannelType : TypeDef<Tile_Dialect, "Channel"> {
  let mnemonic = "channel";
  let summary = "a channel";
}

def Tile_BufferType : TypeDef<Tile_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "a buffer in shared or tensor memory";
}

def Tile_FragmentType : TypeDef<Tile_Dialect, "Fragment"> {
  let mnemonic = "fragment";
  let summary = "f32 values in the registers of a grid of warps";
  let description = [{
    Warp `w` holds block `(w % warpRows, w / warpRows)` of the matrix, as strips
    of 16 rows in the layout of a wgmma accumulator.
  }];
  let parameters = (ins "int":$rows, "int":$columns, "int":$warpRows,
                        "int":$warpColumns);
  let assemblyFormat = [{
    `<` $rows `,` $columns `by` $warpRows `,` $warpColumns `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    /// How many registers each thread holds.
    int getRegisters() const {
      return getRows() * getColumns() / (32 * getWarpRows() * getWarpColumns());
    }
  }];
}

def Tile_VectorType : TypeDef<Tile_Dialect, "Vector"> {
  let mnemonic = "vector";
  let summary = "the values of a buffer that a fragment needs, in registers";
}

//===----------------------------------------------------------------------===//
// Structure
//===----------------------------------------------------------------------===//

class Tile_RegionOp<string mnemonic, list<Trait> traits = []>
    : Tile_Op<mnemonic, traits # [SingleBlock, NoTerminator]> {
  let regions = (region SizedRegion<1>:$region);
}

def Tile_KernelOp : Tile_RegionOp<"kernel", [IsolatedFromAbove]> {
  let summary = "The kernel that computes an smm.gemm";
  let description = [{
    All threads run the body, except that each `tile.role` in it is run by warps
    of its own. `after` names the last pass that ran.
  }];
  let arguments = (ins FlatSymbolRefAttr:$gemm, StrAttr:$after,
                       OptionalAttr<I32Attr>:$shared_bytes,
                       OptionalAttr<I32Attr>:$tensor_columns,
                       OptionalAttr<I32Attr>:$tensor_address_offset);
  let assemblyFormat = "$gemm `after` $after attr-dict-with-keyword $region";
}

def Tile_RoleOp : Tile_RegionOp<"role", [HasParent<"KernelOp">]> {
  let summary = "Work that some warps do while others do theirs";
  let description = [{
    One thread runs an `elected` role. With `only`, the role runs in those CTAs
    alone. With `teams`, its warps form that many equal groups, which take the
    CTA's tiles in turn and each count as the whole role in its channels.
  }];
  let arguments = (ins StrAttr:$label, I32Attr:$warps, UnitAttr:$elected,
                       OptionalAttr<Tile_Ctas>:$only,
                       DefaultValuedAttr<I32Attr, "1">:$teams);
  let assemblyFormat = [{
    $label `warps` $warps (`teams` $teams^)? (`elected` $elected^)?
    (`only` $only^)? attr-dict-with-keyword $region
  }];
  let hasVerifier = 1;
}

class Tile_LoopOp<string mnemonic> : Tile_RegionOp<mnemonic> {
  let assemblyFormat = "attr-dict-with-keyword $region";
  let hasVerifier = 1;
}

def Tile_ForEachTileOp : Tile_LoopOp<"for_each_tile"> {
  let summary = "Visit this CTA's output tiles";
  let description = [{
    The arguments are the tile's first row and first column. Every role of a CTA
    sees the same tiles in the same order.
  }];
}

def Tile_MoreTilesOp : Tile_Op<"more_tiles", [Pure]> {
  let summary = "Whether this CTA visits another tile after this one";
  let description = "It must stand inside a `tile.for_each_tile`.";
  let hasVerifier = 1;
  let results = (outs I1:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_TurnOp : Tile_Op<"turn", [Pure]> {
  let summary = "How many tiles this CTA visited before this one";
  let description = "It must stand inside a `tile.for_each_tile`.";
  let hasVerifier = 1;
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ForEachKOp : Tile_LoopOp<"for_each_k"> {
  let summary = "Visit this CTA's K blocks";
  let description = [{
    The arguments are the block's index, and whether another came before it.
  }];
}

def Tile_AwaitPredecessorOp : Tile_Op<"await_predecessor"> {
  let summary = "Wait for the stream's previous kernel";
  let description = [{
    Nothing may touch global memory before this. It is free once passed,
    so it stands in the tile loop, after the first tile has been worked out.
  }];
  let assemblyFormat = "attr-dict";
}

def Tile_TeamOp : Tile_Op<"team", [Pure]> {
  let summary = "The index of this warp's team in its role";
  let description = "It is 0 in a role with no teams.";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_TakeTurnOp : Tile_Op<"take_turn"> {
  let summary = "Wait until the team with the tile before has passed its turn";
  let description = "It must stand inside a `tile.for_each_tile`.";
  let hasVerifier = 1;
  let assemblyFormat = "attr-dict";
}

def Tile_PassTurnOp : Tile_Op<"pass_turn"> {
  let summary = "Let the team with the next tile take its turn";
  let description = "It must stand inside a `tile.for_each_tile`.";
  let hasVerifier = 1;
  let assemblyFormat = "attr-dict";
}

def Tile_WarpOp : Tile_Op<"warp", [Pure]> {
  let summary = "This warp's index in its role, or in its team";
  let description = "The value is known to be the same in all lanes.";
  let results = (outs I32:$result);
  let assemblyFormat = "attr-dict";
}

def Tile_ParameterOp : Tile_Op<"parameter", [Pure]> {
  let summary = "A value that the launcher takes from a caller's argument";
  let description = "Strides count bytes. Equal ops are one kernel parameter.";
  let arguments = (ins Tile_ParameterKind:$kind, StrAttr:$argument);
  let results = (outs AnyTypeOf<[I32, I64, F32]>:$result);
  let assemblyFormat = "$kind $argument attr-dict `:` type($result)";
  let hasVerifier = 1;
}

def Tile_TensorMapOp : Tile_Op<"tensor_map", [Pure, HasParent<"KernelOp">]> {
  let summary = "The address of a tensor map over a caller's argument";
  let description = [{
    Dimensions run from the innermost out. An extent of `-d` stands for
    `ceil(M / d)`, and a stride of 0 for the argument's row pitch. Elements of 4
    bits are padded to a byte each in shared memory.
  }];
  let arguments = (ins StrAttr:$argument, I32Attr:$bits,
                       DenseI64ArrayAttr:$extents, DenseI64ArrayAttr:$strides,
                       DenseI64ArrayAttr:$box, I32Attr:$swizzle);
  let results = (outs I64:$result);
  let assemblyFormat = [{
    $argument `bits` $bits `extents` $extents `strides` $strides `box` $box
    `swizzle` $swizzle attr-dict
  }];
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Channels and buffers
//===----------------------------------------------------------------------===//

def Tile_ChannelOp : Tile_Op<"channel", [HasParent<"KernelOp">]> {
  let summary = "A ring of slots that producers fill and consumers drain";
  let description = [{
    A slot is full once every producer has committed it, and free once every
    consumer has released it. Each role goes round the ring in order.

    The threads of a `remote` channel hand data to other CTAs. Its consumers
    release a slot only if it will be filled again, so that a producer may exit
    after its last commit.
  }];
  let arguments = (ins StrAttr:$label, I32Attr:$slots, UnitAttr:$remote,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Tile_ChannelType:$result);
  let assemblyFormat = "$label `slots` $slots (`remote` $remote^)? attr-dict";
}

def Tile_BufferOp : Tile_Op<"buffer", [HasParent<"KernelOp">]> {
  let summary = "On-chip memory, with one copy for each slot of a channel";
  let description = [{
    `size` and `align` count bytes, or columns of `tensor` memory. A buffer with
    a `granule` is an f32 vector along its `axis`, whose entry `i` serves
    positions `i * granule` and up. With `overlap`, that much of the end of each
    slot is also the start of the next.
  }];
  let arguments = (ins StrAttr:$label, I32Attr:$slots, I32Attr:$size,
                       I32Attr:$align, UnitAttr:$tensor,
                       OptionalAttr<Tile_Axis>:$axis,
                       OptionalAttr<I32Attr>:$granule,
                       DefaultValuedAttr<I32Attr, "0">:$overlap,
                       OptionalAttr<I32Attr>:$offset);
  let results = (outs Tile_BufferType:$result);
  let assemblyFormat = [{
    $label (`tensor` $tensor^)? `slots` $slots `size` $size `align` $align
    (`along` $axis^)? (`by` $granule^)? (`overlap` $overlap^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_AddressOp : Tile_Op<"address", [Pure]> {
  let summary = "Where a buffer's first slot, or a channel's barriers, start";
  let description = "An address in this CTA's shared or tensor memory.";
  let arguments = (ins AnyTypeOf<[Tile_BufferType, Tile_ChannelType]>:$of);
  let results = (outs I32:$result);
  let assemblyFormat = "$of attr-dict `:` type($of)";
}

class Tile_TakeOp<string mnemonic> : Tile_Op<mnemonic> {
  let description = "Blocks, then yields the slot's index.";
  let arguments = (ins Tile_ChannelType:$channel);
  let results = (outs I32:$slot);
  let assemblyFormat = "$channel attr-dict";
}

class Tile_GiveOp<string mnemonic> : Tile_Op<mnemonic> {
  let description = [{
    Does not block. The signal reaches the CTAs `to` once the work that it comes
    `after` is complete. With `previous`, it is for the slot before this one.
  }];
  let arguments = (ins Tile_ChannelType:$channel, I32:$slot,
                       Tile_Signal:$signal, Tile_Ctas:$to, UnitAttr:$previous);
  let assemblyFormat = [{
    $channel `[` $slot `]` (`previous` $previous^)? `after` $signal `to` $to attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_AcquireOp : Tile_TakeOp<"acquire"> {
  let summary = "Take the next slot once it is free";
}
def Tile_CommitOp : Tile_GiveOp<"commit"> {
  let summary = "Hand a filled slot to the consumers";
}
def Tile_WaitOp : Tile_TakeOp<"wait"> {
  let summary = "Take the next slot once it is full";
}
def Tile_ReleaseOp : Tile_GiveOp<"release"> {
  let summary = "Hand a slot back to the producers";
}

def Tile_PeekOp : Tile_Op<"peek"> {
  let summary = "Look, without blocking, whether the next slot is full";
  let description = "A hint: if it is, the next `tile.wait` costs nothing.";
  let arguments = (ins Tile_ChannelType:$channel);
  let assemblyFormat = "$channel attr-dict";
}

def Tile_SkipOp : Tile_Op<"skip"> {
  let summary = "Pass over slots that another team waits for and releases";
  let description = [{
    Before this team waits again, those slots must be known to have been full.
  }];
  let arguments = (ins Tile_ChannelType:$channel, I32Attr:$count);
  let assemblyFormat = "$channel `by` $count attr-dict";
}

//===----------------------------------------------------------------------===//
// Transfers
//===----------------------------------------------------------------------===//

def Tile_CopyOp : Tile_Op<"copy", [AttrSizedOperandSegments]> {
  let summary = "Copy a box from global memory, asynchronously";
  let description = [{
    With `multicast`, the CTAs that need the same data each copy one box of it,
    to all. The boxes follow one another along the second dimension, from
    `offset` bytes into the slot. Channel lowering supplies the `barrier`.
  }];
  let arguments = (ins I64:$map, Variadic<I32>:$coordinates,
                       Tile_BufferType:$buffer, I32:$slot,
                       Optional<I32>:$barrier,
                       OptionalAttr<Tile_Sharers>:$multicast,
                       DefaultValuedAttr<I32Attr, "0">:$offset);
  let assemblyFormat = [{
    $map `[` $coordinates `]` `to` $buffer `[` $slot `]`
    (`multicast` $multicast^)? (`signal` $barrier^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_PrefetchOp : Tile_Op<"prefetch"> {
  let summary = "Bring the box that a like `tile.copy` would read into L2";
  let description = "A hint: it changes no result.";
  let arguments = (ins I64:$map, Variadic<I32>:$coordinates,
                       OptionalAttr<Tile_Sharers>:$multicast);
  let assemblyFormat = [{
    $map `[` $coordinates `]` (`multicast` $multicast^)? attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_GatherOp : Tile_Op<"gather"> {
  let summary = "Fill a vector buffer from a strided argument";
  let description = [{
    `buffer[i] = argument[(origin + i * granule) / block_rows, k]`, as f32.
    Positions past the operand's end repeat its last. With `k` the gather is
    asynchronous. A `dense` argument has no stride parameter. A `hint` only
    brings the values into L2.
  }];
  let arguments = (ins StrAttr:$argument, I32:$origin, Optional<I32>:$k,
                       Tile_BufferType:$buffer, I32:$slot, TypeAttr:$element,
                       I32Attr:$block_rows, UnitAttr:$dense, UnitAttr:$hint);
  let assemblyFormat = [{
    $argument `[` $origin (`,` $k^)? `]` `to` $buffer `[` $slot `]` attr-dict
  }];
}

def Tile_GatherChunksOp : Tile_Op<"gather_chunks"> {
  let summary = "Arrange one K block of one-byte scales for the tensor core";
  let description = "Scales past the end of K become zero bytes.";
  let arguments = (ins I32:$origin, I32:$k, Tile_BufferType:$buffer, I32:$slot);
  let assemblyFormat = [{
    `[` $origin `,` $k `]` `to` $buffer `[` $slot `]` attr-dict
  }];
}

def Tile_GatherBytesOp : Tile_Op<"gather_bytes"> {
  let summary = "Fetch one K block of each row's one-byte scales, row by row";
  let description = [{
    It is `async` where rows hold whole, aligned words of scales. No padding is
    read, so no NaN can come from past the end of K. A `hint` only brings the
    scales into L2.
  }];
  let arguments = (ins I32:$origin, I32:$k, Tile_BufferType:$buffer, I32:$slot,
                       UnitAttr:$async, UnitAttr:$hint);
  let assemblyFormat = [{
    (`async` $async^)? `[` $origin `,` $k `]` `to` $buffer `[` $slot `]`
    attr-dict
  }];
}

def Tile_SendOp : Tile_Op<"send"> {
  let summary = "Write a partial sum into the split leader's buffer";
  let description = "Asynchronous. Channel lowering supplies the `barrier`.";
  let arguments = (ins Tile_FragmentType:$fragment, Tile_BufferType:$buffer,
                       I32:$slot, Optional<I32>:$barrier);
  let assemblyFormat = [{
    $fragment `to` $buffer `[` $slot `]` (`signal` $barrier^)? attr-dict
    `:` qualified(type($fragment))
  }];
}

class Tile_IntoFragmentOp<string mnemonic, dag more = (ins), string format = "">
    : Tile_Op<mnemonic> {
  let arguments = !con((ins Tile_BufferType:$buffer, I32:$slot,
                            Tile_FragmentType:$fragment), more);
  let assemblyFormat = format # [{
    $buffer `[` $slot `]` `into` $fragment attr-dict
    `:` qualified(type($fragment))
  }];
}

def Tile_ReceiveOp : Tile_IntoFragmentOp<"receive"> {
  let summary = "Add the partial sums that the other CTAs sent";
  let description = "They are added in rank order, so the sum is repeatable.";
}

def Tile_FetchOp : Tile_IntoFragmentOp<"fetch",
    (ins OptionalAttr<Tile_Portion>:$portion), "($portion^ `of`)?"> {
  let summary = "Read an accumulator out of tensor memory";
  let description = [{
    The columns that were read may be overwritten straight afterwards. Of two
    overlapping slots, a `portion` is the columns that both have, or the rest.
  }];
}

//===----------------------------------------------------------------------===//
// Arithmetic
//===----------------------------------------------------------------------===//

def Tile_FragmentOp : Tile_Op<"fragment"> {
  let summary = "Registers for the part of the tile that starts `at` a position";
  let description = "They start undefined, or as `zeroed`.";
  let arguments = (ins I32Attr:$row, I32Attr:$column, UnitAttr:$zeroed);
  let results = (outs Tile_FragmentType:$result);
  let assemblyFormat = [{
    `at` $row `,` $column (`zeroed` $zeroed^)? attr-dict
    `:` qualified(type($result))
  }];
}

def Tile_ReadOp : Tile_Op<"read"> {
  let summary = "This thread's registers of a fragment";
  let description = "Strip by strip, each in the order of wgmma's operands.";
  let arguments = (ins Tile_FragmentType:$fragment);
  let results = (outs Variadic<F32>:$values);
  let assemblyFormat = [{
    $fragment attr-dict `:` qualified(type($fragment))
    `` custom<Registers>(ref(type($fragment)), type($values))
  }];
}

def Tile_WriteOp : Tile_Op<"write"> {
  let summary = "Replace this thread's registers of a fragment";
  let description = "The order is that of `tile.read`.";
  let arguments = (ins Tile_FragmentType:$fragment, Variadic<F32>:$values);
  let assemblyFormat = [{
    `(` $values `)` `to` $fragment attr-dict `:` qualified(type($fragment))
  }];
  let hasVerifier = 1;
}

def Tile_ConvertOp : Tile_Op<"convert"> {
  let summary = "Turn a stage of an operand into what the tensor core reads";
  let description = [{
    The result is K-major. If the MMA multiplies bf16, the elements are decoded
    and multiplied by their `scales`, and K is permuted within the block, in the
    same way for both operands and as in `tile.decode`.
  }];
  let arguments = (ins Tile_BufferType:$stage, I32:$slot,
                       Optional<Tile_BufferType>:$scales, Tile_BufferType:$to,
                       I32:$to_slot);
  let assemblyFormat = [{
    $stage `[` $slot `]` (`by` $scales^)? `to` $to `[` $to_slot `]` attr-dict
  }];
}

def Tile_ExpandOp : Tile_Op<"expand", [HasParent<"KernelOp">]> {
  let summary = "Decode the columns' whole operand into the workspace";
  let description = [{
    The kernel is launched twice. The first launch does only this, and the
    second everything else. The result is as `tile.convert` would leave it.
  }];
  let arguments = (ins Tile_BufferType:$scratch);
  let assemblyFormat = "`via` $scratch attr-dict";
}

def Tile_ReadRowsOp : Tile_Op<"read_rows"> {
  let summary = "Read one part's rows of a stage, with their scales";
  let description = [{
    Each warp takes 16 rows. The copy engine may refill the slot only once an
    MMA has used all of them: a release alone can overtake the reads.
  }];
  let arguments = (ins Tile_BufferType:$stage, I32:$slot,
                       Optional<Tile_BufferType>:$scales, I32Attr:$row);
  let results = (outs Tile_VectorType:$result);
  let assemblyFormat = [{
    $stage `[` $slot `]` (`by` $scales^)? `at` $row attr-dict
  }];
}

def Tile_DecodeOp : Tile_Op<"decode"> {
  let summary = "Decode half of the K block of a `tile.read_rows` to bf16";
  let description = "The results are wgmma's A operands, step by step.";
  let arguments = (ins Tile_VectorType:$rows, I32Attr:$half);
  let results = (outs Variadic<I32>:$registers);
  let assemblyFormat = [{
    $rows `half` $half attr-dict `` custom<Decoded>(type($registers))
  }];
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    /// 16 rows of 64 elements, two to a register, over a warp.
    static constexpr int registerCount = 16;
  }];
}

def Tile_StageScalesOp : Tile_Op<"stage_scales"> {
  let summary = "Copy scale chunks into tensor memory";
  let description = "Asynchronous, and in order with this thread's MMAs.";
  let arguments = (ins Tile_BufferType:$chunks, I32:$slot, Tile_BufferType:$to);
  let assemblyFormat = "$chunks `[` $slot `]` `to` $to attr-dict";
}

def Tile_MmaOp : Tile_Op<"mma", [AttrSizedOperandSegments]> {
  let summary = "Multiply one K block, asynchronously";
  let description = [{
    `into = (accumulate ? into : 0) + lhs[row..] * rhs[column..]^T`, for one part
    of the tile. `into` is a fragment, or a slot of tensor memory. The tensor
    core applies the two `scales` buffers, if given; it then needs the K block's
    index and the tile's first column. An operand that `tile.convert` wrote is
    read from the `converted` slot. With `registers` from a `tile.decode` in
    place of `lhs`, it multiplies that op's half of the block.
  }];
  let arguments = (ins Tile_BufferType:$lhs, Tile_BufferType:$rhs, I32:$slot,
                       AnyTypeOf<[Tile_FragmentType, Tile_BufferType]>:$into,
                       Optional<I32>:$into_slot, I1:$accumulate,
                       Variadic<Tile_BufferType>:$scales,
                       Variadic<I32>:$position, I32Attr:$row, I32Attr:$column,
                       Optional<I32>:$converted, Variadic<I32>:$registers);
  let assemblyFormat = [{
    $lhs `,` $rhs `[` $slot `]` (`converted` `[` $converted^ `]`)?
    (`registers` `(` $registers^ `)`)? `at` $row `,` $column
    `into` $into (`[` $into_slot^ `]`)? `accumulate` $accumulate
    (`scales` `(` $scales^ `)` `position` `(` $position `)`)? attr-dict
    `:` type($into)
  }];
  let hasVerifier = 1;
}

def Tile_AwaitOp : Tile_Op<"await"> {
  let summary = "Wait until the MMAs into a fragment have landed";
  let description = [{
    Nothing may read the fragment between an MMA and this. The warp's last
    `pending` MMAs, which are into other fragments, may still run.
  }];
  let arguments = (ins Tile_FragmentType:$fragment,
                       DefaultValuedAttr<I32Attr, "0">:$pending);
  let assemblyFormat = [{
    $fragment (`pending` $pending^)? attr-dict `:` qualified(type($fragment))
  }];
}

def Tile_AwaitEarlierOp : Tile_Op<"await_earlier"> {
  let summary = "Wait until all of this warp's MMAs but the last have landed";
  let description = "Their operands may then be overwritten.";
  let assemblyFormat = "attr-dict";
}

def Tile_LoadOp : Tile_Op<"load"> {
  let summary = "Read the entries of a vector buffer that a fragment needs";
  let description = "The slot may be released straight afterwards.";
  let arguments = (ins Tile_BufferType:$buffer, I32:$slot,
                       Tile_FragmentType:$fragment);
  let results = (outs Tile_VectorType:$result);
  let assemblyFormat = [{
    $buffer `[` $slot `]` `for` $fragment attr-dict
    `:` qualified(type($fragment))
  }];
}

def Tile_PromoteOp : Tile_Op<"promote", [AllTypesMatch<["total", "partial"]>]> {
  let summary = "Scale one K block's product and add it to the total";
  let description = [{
    `total[i, j] += product(scales at [i, j]) * partial[i, j]`, in f32. The
    scales must be constant over the range of K that gave `partial`.
  }];
  let arguments = (ins Tile_FragmentType:$partial, Tile_FragmentType:$total,
                       Variadic<Tile_VectorType>:$scales);
  let assemblyFormat = [{
    $partial `into` $total (`by` $scales^)? attr-dict
    `:` qualified(type($total))
  }];
}

def Tile_StoreOp : Tile_Op<"store", [SingleBlock, AttrSizedOperandSegments]> {
  let summary = "Map each element of a fragment and write it to D";
  let description = [{
    The region takes one sum and yields the f32 that is rounded to D's type.
    Elements outside D are dropped. With a `map`, they go through `staging`.
    With `staging` alone they stay there, for a `tile.flush`.
  }];
  let arguments = (ins Tile_FragmentType:$fragment, I32:$row, I32:$column,
                       Optional<I64>:$map, Optional<Tile_BufferType>:$staging);
  let regions = (region SizedRegion<1>:$region);
  let assemblyFormat = [{
    $fragment `at` `[` $row `,` $column `]` (`to` $map^)? (`via` $staging^)?
    attr-dict `:` qualified(type($fragment)) $region
  }];
  let hasVerifier = 1;
}

def Tile_FlushOp : Tile_Op<"flush"> {
  let summary = "Copy a whole staged tile to D";
  let description = "It blocks until `staging` has been read.";
  let arguments = (ins Tile_BufferType:$staging, I32:$row, I32:$column,
                       I64:$map);
  let assemblyFormat = "$staging `at` `[` $row `,` $column `]` `to` $map attr-dict";
}

def Tile_ElementOp : Tile_Op<"element", [Pure, HasParent<"StoreOp">]> {
  let summary = "A vector buffer's entry for the element being stored";
  let description = "The slot must be held until the store is done.";
  let arguments = (ins Tile_BufferType:$buffer, I32:$slot);
  let results = (outs F32:$result);
  let assemblyFormat = "$buffer `[` $slot `]` attr-dict";
}

def Tile_MatrixElementOp
    : Tile_Op<"matrix_element", [Pure, HasParent<"StoreOp">]> {
  let summary = "An [M,N] argument's value for the element being stored";
  let description = "Zero, with no access to memory, unless `enabled`.";
  let arguments = (ins StrAttr:$argument, I1:$enabled, TypeAttr:$element);
  let results = (outs F32:$result);
  let assemblyFormat = "$argument `if` $enabled attr-dict";
}

def Tile_YieldOp : Tile_Op<"yield", [Pure, Terminator, HasParent<"StoreOp">]> {
  let summary = "The value to store";
  let description = "Ends the region of a `tile.store`.";
  let arguments = (ins F32:$value);
  let assemblyFormat = "$value attr-dict";
}
