#include "runtime/checkpoint/Shards.h"

#include "runtime/Files.h"
#include "runtime/Text.h"
#include "runtime/Try.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

#include <set>

using namespace llvm;

namespace scalemm::checkpoint {
namespace {

struct Index {
  /// The path of each tensor's file. Empty if there was no index file.
  std::map<std::string, std::string> homes;
  std::set<std::string> paths;
};

} // namespace

static Error inFile(StringRef path, Error error) {
  if (!error)
    return error;
  return makeError("{0}: {1}", inQuotes(path), toString(std::move(error)));
}

static Expected<std::unique_ptr<MemoryBuffer>> map(const std::string &path) {
  // Opening a pipe would wait for ever.
  if (sys::fs::exists(path) && !sys::fs::is_regular_file(path))
    return makeError("it is not a regular file");
  auto file = MemoryBuffer::getFile(path, /*IsText=*/false,
                                    /*RequiresNullTerminator=*/false);
  if (!file)
    return makeError("cannot read it: {0}", file.getError().message());
  return std::move(*file);
}

static bool staysInFolder(StringRef name) {
  return !name.empty() && !name.starts_with("/") && !name.contains('\0') &&
         !is_contained(split(name, '/'), "..");
}

static Error readIndex(const std::string &path, Index &index) {
  SCALEMM_ASSIGN(std::unique_ptr<MemoryBuffer> file, map(path));
  if (file->getBufferSize() > safetensors::headerLimit)
    return makeError("it has {0} bytes, but the limit for an index is {1}",
                     file->getBufferSize(), safetensors::headerLimit);
  SCALEMM_ASSIGN(std::string text, toUtf8(file->getBuffer()));
  if (StringRef stranger = describeStranger(text); !stranger.empty())
    return makeError("it is {0}", stranger);
  Expected<json::Value> root = parseJson(text);
  if (!root)
    return makeError("it is not JSON that can be read: {0}",
                     toString(root.takeError()));
  const json::Object *object = root->getAsObject();
  const json::Object *homes =
      object ? object->getObject("weight_map") : nullptr;
  if (!homes || homes->empty())
    return makeError("it has no weight_map that names tensors, so it is not an "
                     "index; give model.safetensors.index.json or its folder");
  for (const auto &[name, value] : *homes) {
    StringRef shard = value.getAsString().value_or("");
    if (!staysInFolder(shard))
      return makeError("it puts {0} in {1}, but a shard must be a file within "
                       "the index's folder",
                       inQuotes(name), inQuotes(shard));
    SmallString<256> home = sys::path::parent_path(path);
    sys::path::append(home, shard);
    index.paths.insert(index.homes[name.str()] = home.str());
  }
  return Error::success();
}

static Error readFolder(const std::string &folder, Index &index) {
  std::set<std::string> indices, shards;
  std::error_code failure;
  for (sys::fs::directory_iterator entry(folder, failure), end;
       !failure && entry != end; entry.increment(failure)) {
    StringRef name = sys::path::filename(entry->path());
    // macOS leaves a ._NAME beside each file that it copies.
    if (name.starts_with("."))
      continue;
    if (name.ends_with(".safetensors.index.json"))
      indices.insert(entry->path());
    else if (name.ends_with(".safetensors"))
      shards.insert(entry->path());
  }
  if (failure)
    return makeError("cannot list {0}: {1}", inQuotes(folder),
                     failure.message());
  if (indices.size() > 1)
    return makeError("there are several indices, such as {0} and {1}; give one "
                     "of them in place of the folder",
                     inQuotes(*indices.begin()), inQuotes(*indices.rbegin()));
  if (!indices.empty())
    return inFile(*indices.begin(), readIndex(*indices.begin(), index));
  if (shards.empty())
    return makeError("{0} holds no *.safetensors and no "
                     "*.safetensors.index.json",
                     inQuotes(folder));
  index.paths = std::move(shards);
  return Error::success();
}

/// Also takes what the index leaves out: it may be older than the scales that
/// quantising each shard added.
static Error addShard(const std::string &path, const Index &index,
                      Shards &shards) {
  SCALEMM_ASSIGN(shards.files.emplace_back(), map(path));
  json::Value metadata = nullptr;
  SCALEMM_ASSIGN(StoredTensors tensors,
                 parseSafetensors(shards.files.back()->getBuffer(), &metadata));
  SCALEMM_TRY(checkVersion(metadata));
  for (auto &[name, tensor] : tensors) {
    auto home = index.homes.find(name);
    if (home != index.homes.end() && home->second != path)
      continue;
    if (!shards.tensors.emplace(name, std::move(tensor)).second)
      return makeError("{0} is in another file too; give one file, or an index "
                       "that says which counts",
                       inQuotes(name));
    if (auto recipe = recipeInMetadata(metadata, name))
      shards.recipes[name] = *recipe;
  }
  releasePages(*shards.files.back());
  return Error::success();
}

Expected<Shards> Shards::open(const std::string &path) {
  Index index;
  if (sys::fs::is_directory(path))
    SCALEMM_TRY(readFolder(path, index));
  else if (StringRef(path).ends_with_insensitive(".json"))
    SCALEMM_TRY(inFile(path, readIndex(path, index)));
  else
    index.paths = {path};

  Shards shards;
  for (const std::string &shard : index.paths)
    SCALEMM_TRY(inFile(shard, addShard(shard, index, shards)));
  for (const auto &[name, home] : index.homes)
    if (!shards.find(name))
      return makeError("the index puts {0} in {1}, which lacks it; are they of "
                       "different revisions?",
                       inQuotes(name), inQuotes(home));
  return shards;
}

void Shards::release() const {
  for (const std::unique_ptr<MemoryBuffer> &file : files)
    releasePages(*file);
}

const StoredTensor *Shards::find(const Twine &name) const {
  auto found = tensors.find(name.str());
  return found == tensors.end() ? nullptr : &found->second;
}

Record Shards::recordOf(StringRef name) const {
  Record record = {std::nullopt, recipeInTensor(find(name + formatSuffix))};
  if (auto found = recipes.find(name); found != recipes.end())
    record.inMetadata = found->second;
  return record;
}

} // namespace scalemm::checkpoint
