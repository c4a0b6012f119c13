#ifndef SCALEMM_DIALECTS_SMM_SITE_H
#define SCALEMM_DIALECTS_SMM_SITE_H

#include "llvm/ADT/StringRef.h"

#include <optional>

namespace scalemm {

/// Where a kernel applies a scale. Lowering follows this, never a format name.
enum class Site {
  Epilogue, ///< Once per output: the scale is constant along K.
  Promote,  ///< In f32, to each K block's partial sum.
  Native,   ///< By the tensor core.
  Operand,  ///< To each element, as it is decoded to 16 bits for the MMA.
};

inline llvm::StringRef toString(Site site) {
  return site == Site::Epilogue  ? "epilogue"
         : site == Site::Promote ? "promote"
         : site == Site::Native  ? "native"
                                 : "operand";
}

inline std::optional<Site> parseSite(llvm::StringRef name) {
  for (Site site : {Site::Epilogue, Site::Promote, Site::Native, Site::Operand})
    if (name == toString(site))
      return site;
  return std::nullopt;
}

} // namespace scalemm

#endif // SCALEMM_DIALECTS_SMM_SITE_H
