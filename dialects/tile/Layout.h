// Apart from the dialect, so that the scheduler can size buffers without MLIR.

#ifndef SCALEMM_DIALECTS_TILE_LAYOUT_H
#define SCALEMM_DIALECTS_TILE_LAYOUT_H

namespace scalemm::tile {

/// How one slot of a buffer holds its rows and columns.
enum class Layout {
  Plain,   ///< Row by row.
  KMajor,  ///< Likewise, but swizzled in panels of 128 bytes if that wide.
  Padded,  ///< K-major FP4 or FP6, with 16 bytes for each 16 elements.
  MnMajor, ///< Column by column, swizzled, in boxes of up to 128 rows.
  Chunks,  ///< One-byte scales, as the tensor core takes them.
  Boxes,   ///< Output on its way to the copy engine. Each slot is a box.
  Square,  ///< As quick to read along its columns as along its rows.
  Tensor,  ///< In tensor memory.
};

} // namespace scalemm::tile

#endif // SCALEMM_DIALECTS_TILE_LAYOUT_H
