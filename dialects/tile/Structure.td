// Who runs what, and when: kernels, roles, work items and channels.

def Tile_KernelOp : Tile_RegionOp<"kernel",
    "A kernel, with all that is needed to lower and launch it",
    [IsolatedFromAbove]> {
  let description = [{
    All threads run the body, except that each `tile.role` in it is run by warps
    of its own. A module's kernels are launched in their order.

    `cluster` counts CTAs along the rows, the columns and K. Those of a `pair`
    run one MMA. Each thread of the widest role takes so many `registers`,
    `leaving` the others fewer. `resident` CTAs must fit on one SM. A kernel
    that lists no work gets as many CTAs as fit on the GPU, up to `ctas`.

    `after` names the last pass that ran on a kernel that a gemm gave rise to.
  }];
  let arguments = (ins FlatSymbolRefAttr:$entry, StrAttr:$arch,
      OptionalAttr<StrAttr>:$after,
      DefaultValuedAttr<ConfinedAttr<DenseI32ArrayAttr, [DenseArrayCount<3>,
          DenseArrayStrictlyPositive<DenseI32ArrayAttr>]>, "{1, 1, 1}">:$cluster,
      UnitAttr:$pair,
      OptionalAttr<I32Attr>:$registers, OptionalAttr<I32Attr>:$spare_registers,
      DefaultValuedAttr<I32Attr, "1">:$resident, OptionalAttr<I32Attr>:$ctas,
      OptionalAttr<I32Attr>:$shared_bytes, OptionalAttr<I32Attr>:$tensor_columns,
      OptionalAttr<I32Attr>:$tensor_address_offset);
  let assemblyFormat = [{
    $entry `on` $arch
    oilist(`after` $after | `cluster` $cluster | `pair` $pair
           | `registers` $registers | `leaving` $spare_registers
           | `resident` $resident | `ctas` $ctas)
    attr-dict-with-keyword $region
  }];
  let extraClassDeclaration = [{
    /// Its roles' warps, in whole warpgroups.
    int getWarps();
  }];
}

def Tile_RoleOp : Tile_RegionOp<"role",
    "Work that some warps do while others do theirs", [HasParent<"KernelOp">]> {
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
}

class Tile_IndexOp<string mnemonic, string text> : Tile_Op<mnemonic, text, [Pure]> {
  let results = (outs I32:$result);
}

def Tile_TeamOp : Tile_IndexOp<"team", "The index of this warp's team in its role">;
def Tile_WarpOp : Tile_IndexOp<"warp", "This warp's index in its role, or team">;
def Tile_ThreadOp : Tile_IndexOp<"thread", "This thread's index in its role">;

def Tile_AwaitPredecessorOp : Tile_Op<"await_predecessor",
    "Wait for the stream's previous kernel"> {
  let description = [{
    Nothing may touch global memory before this. It is free once passed, so it
    stands in the tile loop. In the first role, it also lets the next kernel
    start.
  }];
}

def Tile_SyncOp : Tile_Op<"sync",
    "Wait for all of the CTA's threads, and for what they have staged">;

//===----------------------------------------------------------------------===//
// Work
//===----------------------------------------------------------------------===//

class Tile_WorkOp<string mnemonic, string text, dag more, string format,
                  list<Trait> traits = []>
    : Tile_Declaration<mnemonic, text, traits> {
  let arguments = !con((ins I32:$rows, I32:$columns,
      ConfinedAttr<I32Attr, [IntPositive]>:$tile_rows,
      ConfinedAttr<I32Attr, [IntPositive]>:$tile_columns), more);
  let results = (outs Tile_Work:$result);
  let assemblyFormat = [{
    `[` $rows `,` $columns `]` `tile` `[` $tile_rows `,` $tile_columns `]`
  }] # format # " attr-dict";
}

def Tile_DenseWorkOp : Tile_WorkOp<"dense_work",
    "The tiles of a product, which persistent clusters take in turn",
    (ins I32:$blocks, ConfinedAttr<I32Attr, [IntPositive]>:$group,
         DefaultValuedAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">:$row_step,
         DefaultValuedAttr<ConfinedAttr<I32Attr, [IntNonNegative]>, "0">:$column_step,
         DefaultValuedAttr<ConfinedAttr<I32Attr, [IntPositive]>, "1">:$batch,
         Optional<Tile_Cuts>:$cuts),
    "`blocks` $blocks `group` $group (`batch` $batch^)? (`cut` $cuts^)?"> {
  let description = [{
    A `group` of cluster tiles along the rows sweeps the columns together. A
    cluster that splits K gives each CTA its share of the `blocks`.

    With a `row_step` or a `column_step`, a tile that would cross that edge moves
    back to the first multiple of the step from which it still reaches the edge.
    Tiles then overlap, so they must only write what they compute.

    A `batch` is so many products, one after the other. Where they are `cut`,
    each has its own part of one axis, and positions count from that part's start.
  }];
}

def Tile_GridWorkOp : Tile_WorkOp<"grid_work", "Tiles, with a CTA for each",
    (ins Optional<I32>:$band, Optional<I32>:$warps, UnitAttr:$always),
    "oilist(`band` $band | `warps` $warps | `always` $always)",
    [AttrSizedOperandSegments]> {
  let description = [{
    `2^band` tiles that lie one below the other start together; the rows must
    hold whole bands. A CTA starts no more than `warps` warps. With `always`,
    even an empty matrix has a tile.
  }];
}

def Tile_ForEachTileOp : Tile_RegionOp<"for_each_tile", "Visit this CTA's work items"> {
  let description = [{
    The arguments are the tile's first row and column, its first K block, and
    one past its last. Every role of a CTA sees the same items in one order.
  }];
  let arguments = (ins Tile_Work:$work);
  let assemblyFormat = "$work attr-dict-with-keyword $region";
}

def Tile_ForEachKOp : Tile_RegionOp<"for_each_k", "Visit a range of K blocks"> {
  let description = [{
    The arguments are the block's index, and whether another came before it.
  }];
  let arguments = (ins I32:$first, I32:$last);
  let assemblyFormat = "$first `to` $last attr-dict-with-keyword $region";
}

// These stand inside a `tile.for_each_tile`.
def Tile_TurnOp : Tile_IndexOp<"turn", "How many tiles this CTA visited before this one">;
def Tile_MoreTilesOp : Tile_Op<"more_tiles",
    "Whether this CTA visits another tile after this one", [Pure]> {
  let results = (outs I1:$result);
}
def Tile_TakeTurnOp : Tile_Op<"take_turn",
    "Wait until the team with the tile before has passed its turn">;
def Tile_PassTurnOp : Tile_Op<"pass_turn",
    "Let the team with the next tile take its turn">;

//===----------------------------------------------------------------------===//
// Channels
//===----------------------------------------------------------------------===//

def Tile_Signal : Tile_Enum<"Signal", "the work that a signal follows",
    [["Warp", "warp"],       // the warp's own loads and stores
     ["Writes", "writes"],   // its stores, which the tensor core reads next
     ["Copies", "copies"],   // tile.copy
     ["Gathers", "gathers"], // asynchronous tile.gather
     ["Sends", "sends"],     // tile.send
     ["Mma", "mma"],         // tile.mma and tile.stage_scales
     ["Fetches", "fetches"]]>; // tile.fetch

def Tile_ChannelOp : Tile_Labelled<"channel",
    "A ring of slots that producers fill and consumers drain"> {
  let description = [{
    A slot is full once every producer has committed it, and free once every
    consumer has released it. Each role goes round the ring in order.

    The threads of a `remote` channel hand data to other CTAs. Its consumers
    release a slot only if it will be filled again, so that a producer may exit
    after its last commit.

    Two channels with as many slots can make one ring. A role in the middle then
    waits on the first and commits that slot to the second, whose consumers
    release it to the first.
  }];
  let arguments = (ins StrAttr:$label, ConfinedAttr<I32Attr, [IntPositive]>:$slots,
                       UnitAttr:$remote, OptionalAttr<I32Attr>:$offset);
  let results = (outs Tile_Channel:$result);
  let assemblyFormat = "$label `slots` $slots (`remote` $remote^)? attr-dict";
}

class Tile_TakeOp<string mnemonic, string text> : Tile_Op<mnemonic, text> {
  let description = "Blocks, then yields the slot's index.";
  let arguments = (ins Tile_Channel:$channel);
  let results = (outs I32:$slot);
  let assemblyFormat = "$channel attr-dict";
}

class Tile_GiveOp<string mnemonic, string text> : Tile_Op<mnemonic, text> {
  let description = [{
    Does not block. The signal reaches the CTAs `to` once the work that it comes
    `after` is complete. With `previous`, it is for the slot before this one.
  }];
  let arguments = (ins Tile_Channel:$channel, I32:$slot, Tile_Signal:$signal,
                       Tile_Ctas:$to, UnitAttr:$previous);
  let assemblyFormat = [{
    $channel `[` $slot `]` (`previous` $previous^)? `after` $signal `to` $to attr-dict
  }];
  let hasVerifier = 1;
}

def Tile_AcquireOp : Tile_TakeOp<"acquire", "Take the next slot once it is free">;
def Tile_CommitOp : Tile_GiveOp<"commit", "Hand a filled slot to the consumers">;
def Tile_WaitOp : Tile_TakeOp<"wait", "Take the next slot once it is full">;
def Tile_ReleaseOp : Tile_GiveOp<"release", "Hand a slot back to the producers">;

def Tile_PeekOp : Tile_Op<"peek",
    "Look, without blocking, whether the next slot is full"> {
  let description = "A hint: if it is, the next `tile.wait` costs nothing.";
  let arguments = (ins Tile_Channel:$channel);
  let assemblyFormat = "$channel attr-dict";
}

def Tile_SkipOp : Tile_Op<"skip",
    "Pass over slots that another team waits for and releases"> {
  let description = [{
    Before this team waits again, those slots must be known to have been full.
  }];
  let arguments = (ins Tile_Channel:$channel, I32:$count);
  let assemblyFormat = "$channel `by` $count attr-dict";
}
