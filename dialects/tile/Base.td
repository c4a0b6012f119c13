include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/EnumAttr.td"
include "mlir/IR/OpAsmInterface.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Tile_Dialect : Dialect {
  let name = "tile";
  let summary = "Kernels: warp roles that pass tiles through channels";
  let cppNamespace = "::scalemm::tile";
  let useDefaultTypePrinterParser = 1;
}

class Tile_Op<string mnemonic, string text, list<Trait> traits = []>
    : Op<Tile_Dialect, mnemonic, traits # [PredOpTrait<"it stands in a tile.kernel",
          CPred<"standsInKernel(&$_op)">>]> {
  let summary = text;
  let assemblyFormat = "attr-dict";
}

class Tile_RegionOp<string mnemonic, string text, list<Trait> traits = []>
    : Tile_Op<mnemonic, text, traits # [SingleBlock, NoTerminator]> {
  let regions = (region SizedRegion<1>:$region);
  let hasVerifier = 1;
}

class Tile_Declaration<string mnemonic, string text, list<Trait> traits = []>
    : Tile_Op<mnemonic, text, traits # [HasParent<"KernelOp">]>;

// Its label names its result when the IR is printed.
class Tile_Labelled<string mnemonic, string text>
    : Tile_Declaration<mnemonic, text, [OpAsmOpInterface]> {
  let extraClassDeclaration = [{
    void getAsmResultNames(::mlir::OpAsmSetValueNameFn name) {
      name(getResult(), getLabel());
    }
  }];
}

class Tile_Enum<string name, string summary, list<list<string>> cases>
    : I32EnumAttr<name, summary,
                  !foreach(i, !range(cases),
                           I32EnumAttrCase<cases[i][0], i, cases[i][1]>)> {
  let cppNamespace = "::scalemm::tile";
}

def Tile_Axis : Tile_Enum<"Axis", "a side of the tile",
    [["Rows", "rows"], ["Columns", "columns"]]>;

def Tile_Ctas : Tile_Enum<"Ctas", "CTAs of the cluster",
    [["Self", "self"],
     ["PairLeader", "pair_leader"],
     ["Pair", "pair"],
     ["Sharers", "sharers"], // all that work on the same range of K
     ["SplitLeader", "split_leader"],
     ["SplitFollowers", "split_followers"],
     ["SplitEarlier", "split_earlier"], // the one with the range of K before
     ["SplitLater", "split_later"]]>;

def Tile_Storage : Tile_Enum<"Storage", "how a view lies in global memory",
    [["RowMajor", "row_major"],       // one stride, between rows
     ["ColumnMajor", "column_major"], // one, between columns or FP4 pairs
     ["Strided", "strided"],          // one for each axis
     ["Swizzled", "swizzled"]]>;      // one, between rows of chunks

class Tile_Type<string name, string text> : TypeDef<Tile_Dialect, name> {
  let mnemonic = !tolower(name);
  let summary = text;
}

def Tile_Channel : Tile_Type<"Channel", "a channel">;
def Tile_Map : Tile_Type<"Map", "a tensor map">;
def Tile_Work : Tile_Type<"Work", "a list of work items">;
def Tile_Cuts : Tile_Type<"Cuts", "the bounds of groups">;
def Tile_Vector : Tile_Type<"Vector", "values of a buffer, in registers">;

def Tile_View : Tile_Type<"View", "a view of global memory"> {
  let description = [{
    A matrix in which one stored value serves each block of positions. A block
    extent of 0 is the whole axis. FP4 is always packed along a row.

    ```mlir
    !tile.view<f8E4M3FN, row_major>
    !tile.view<f32, strided per 1x128>
    ```
  }];
  let parameters = (ins "::mlir::Type":$element,
                        EnumParameter<Tile_Storage>:$storage,
                        DefaultValuedParameter<"int", "1">:$blockRows,
                        DefaultValuedParameter<"int", "1">:$blockColumns);
  let assemblyFormat = [{
    `<` $element `,` $storage
    (`per` custom<Extents>($blockRows, $blockColumns)^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int getBits() const { return getElement().getIntOrFloatBitWidth(); }
    bool hasBlocks() const {
      return getBlockRows() != 1 || getBlockColumns() != 1;
    }
  }];
}

def Tile_Buffer : Tile_Type<"Buffer", "a buffer on the chip"> {
  let description = [{
    Slots, by rows, by columns, in a layout of `Layout.h`. Under `per`, each row
    serves that many of a tile's. With `overlap`, that many columns at the end
    of each slot are also the start of the next.

    ```mlir
    !tile.buffer<4x128x128xf8E4M3FN, k_major>
    !tile.buffer<4x2x1xf32, plain per 128>
    ```
  }];
  let parameters = (ins "int":$slots, "int":$rows, "int":$columns,
                        "::mlir::Type":$element, "Layout":$layout,
                        DefaultValuedParameter<"int", "1">:$granule,
                        DefaultValuedParameter<"int", "0">:$overlap);
  let assemblyFormat = [{
    `<` custom<Shape>($slots, $rows, $columns, $element) `,`
    custom<Layout>($layout) (`per` $granule^)? (`overlap` $overlap^)? `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int getBits() const { return getElement().getIntOrFloatBitWidth(); }
    int getRowBytes() const {
      return getColumns() * (getLayout() == Layout::Padded ? 8 : getBits()) / 8;
    }
    /// The rows that the copy engine moves at once.
    int getBoxRows() const;
  }];
}

def Tile_Fragment : Tile_Type<"Fragment", "a fragment"> {
  let description = [{
    A matrix in the registers of a grid of warps. Warp `w` holds block
    `(w % warpRows, w / warpRows)`, as strips of 16 rows in wgmma's layout. A
    block of 8 rows is the upper half of one.

    ```mlir
    !tile.fragment<128x64xf32 by 8x1>
    ```
  }];
  let parameters = (ins "int":$rows, "int":$columns, "::mlir::Type":$element,
                        "int":$warpRows, "int":$warpColumns);
  let assemblyFormat = [{
    `<` custom<Shape>($rows, $columns, $element)
    `by` custom<Extents>($warpRows, $warpColumns) `>`
  }];
  let genVerifyDecl = 1;
  let extraClassDeclaration = [{
    int getStripRows() const { return std::min(getRows() / getWarpRows(), 16); }
    int getWarps() const { return getWarpRows() * getWarpColumns(); }
    /// How many 32-bit registers each thread holds.
    int getRegisters() const {
      return getRows() * getColumns() * getElement().getIntOrFloatBitWidth() /
             (32 * 32 * getWarps());
    }
  }];
}

def Tile_Sums : ConfinedType<Tile_Fragment,
    [CPred<"::llvm::cast<::scalemm::tile::FragmentType>($_self).getElement().isF32()">],
    "a fragment of f32", "::scalemm::tile::FragmentType">;
