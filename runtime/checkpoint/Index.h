// Which files a checkpoint is made of.

#ifndef SCALEMM_RUNTIME_CHECKPOINT_INDEX_H
#define SCALEMM_RUNTIME_CHECKPOINT_INDEX_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <map>
#include <set>

namespace scalemm::checkpoint {

struct Index {
  /// The path of each tensor's file. Empty if there was no index file.
  std::map<std::string, std::string> homes;
  std::set<std::string> paths;
  /// Names a shard that the numbers in the files' names show to be missing.
  std::string gap;
};

/// Unset unless `path` is an index or a folder.
llvm::Expected<std::optional<Index>> openIndex(const std::string &path);

/// The other shards of the checkpoint that the file `path` is one of, by an
/// index beside it or else by the numbers in their names.
Index findOtherShards(const std::string &path);

llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
mapFile(const std::string &path);

/// Puts `path` in front of a failure.
llvm::Error inFile(llvm::StringRef path, llvm::Error error);

} // namespace scalemm::checkpoint

#endif // SCALEMM_RUNTIME_CHECKPOINT_INDEX_H
