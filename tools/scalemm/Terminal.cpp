#include "tools/scalemm/Terminal.h"

#include "runtime/Files.h"
#include "runtime/Try.h"
#include "llvm/ADT/SmallString.h"
#include "llvm/Support/FileSystem.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

using namespace llvm;

namespace scalemm::cli {

void progress(const Twine &status) {
  static const bool onTerminal = ::isatty(STDERR_FILENO);
  if (onTerminal)
    std::fprintf(stderr, "\r%s\033[K", status.str().c_str());
}

Error print(StringRef text) {
  progress("");
  return writeAll(STDOUT_FILENO, text, "standard output");
}

void note(const Twine &message) {
  progress("");
  std::fprintf(stderr, "scalemm: %s\n", message.str().c_str());
}

Error writeOutput(const Text &path, ArrayRef<StringRef> pieces) {
  if (!path || *path == "-" || *path == "/dev/stdout") {
    for (StringRef piece : pieces)
      SCALEMM_TRY(print(piece));
    return Error::success();
  }
  struct stat status = {};
  if (::stat(path->c_str(), &status) != 0)
    return replaceFile(*path, pieces, 0666);

  Descriptor file(::open(path->c_str(), O_WRONLY | O_CLOEXEC));
  if (!file)
    return systemError("cannot write " + *path);
  if (S_ISREG(status.st_mode)) {
    SmallString<128> resolved;
    if (std::error_code failed = sys::fs::real_path(*path, resolved))
      return makeError("cannot write {0}: {1}", *path, failed.message());
    mode_t mask = ::umask(0);
    Error error =
        replaceFile(std::string(resolved), pieces, status.st_mode & 0777);
    ::umask(mask);
    return error;
  }
  // A pipe or a device cannot be replaced.
  for (StringRef piece : pieces)
    SCALEMM_TRY(writeAll(file.get(), piece, *path));
  return Error::success();
}

} // namespace scalemm::cli
