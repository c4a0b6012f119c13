// The smm ops that make operands and take them apart.

#ifndef SCALEMM_DIALECTS_SMM_QUANTIZE_H
#define SCALEMM_DIALECTS_SMM_QUANTIZE_H

#include "dialects/smm/Smm.h"

#define GET_OP_CLASSES
#include "dialects/smm/QuantizeOps.h.inc"

#endif // SCALEMM_DIALECTS_SMM_QUANTIZE_H
