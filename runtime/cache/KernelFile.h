// What cache entries and exported kernels have in common: a checksummed frame,
// described in docs/reference/files.md, and the launch description in JSON.

#ifndef SCALEMM_RUNTIME_CACHE_KERNELFILE_H
#define SCALEMM_RUNTIME_CACHE_KERNELFILE_H

#include "compiler/problem/Launch.h"
#include "llvm/Support/JSON.h"

namespace scalemm {

struct FrameKind {
  /// 8 bytes.
  llvm::StringLiteral magic;
  /// The one that is written.
  uint32_t version;
  /// For errors, as in "a cache entry".
  llvm::StringLiteral name;
};

constexpr FrameKind entryFrame = {"SCALEMMK", 2, "a cache entry"};
constexpr FrameKind exportFrame = {"SCALEMMX", 2, "an exported kernel"};

struct Frame {
  llvm::json::Value header;
  /// Points into the file.
  llvm::StringRef payload;
  uint32_t version;
};

/// `header` is JSON.
std::string encodeFrame(const FrameKind &kind, llvm::StringRef header,
                        llvm::StringRef payload);

/// Fails on anything but a whole frame of this kind, in any version so far.
llvm::Expected<Frame> decodeFrame(const FrameKind &kind, llvm::StringRef bytes);

void addLaunch(llvm::json::Object &header, const LaunchDescription &launch);
bool mapLaunch(const Frame &frame, LaunchDescription &launch,
               llvm::json::Path path);

} // namespace scalemm

#endif // SCALEMM_RUNTIME_CACHE_KERNELFILE_H
