#include "runtime/simulator/instructions/Reduction.h"

#include <cmath>

using namespace llvm;

namespace scalemm::sim {

Reduction takeReduction(Decoder &decoder) {
  static constexpr StringRef names[] = {"add", "min", "max", "and",
                                        "or",  "xor", "inc", "exch"};
  return Reduction(find(names, decoder.need(names)) - std::begin(names));
}

static uint64_t reduceElement(Reduction reduction, const Type &type, uint64_t a,
                              uint64_t b) {
  if (type.isFloat() && reduction <= Reduction::Max) {
    double x = type.format.decode(a), y = type.format.decode(b);
    return type.format.encode(reduction == Reduction::Add   ? x + y
                              : reduction == Reduction::Min ? std::fmin(x, y)
                                                            : std::fmax(x, y));
  }
  switch (reduction) {
  case Reduction::Add:
    return a + b;
  case Reduction::Min:
    return type.less(a, b) ? a : b;
  case Reduction::Max:
    return type.less(a, b) ? b : a;
  case Reduction::And:
    return a & b;
  case Reduction::Or:
    return a | b;
  case Reduction::Xor:
    return a ^ b;
  case Reduction::Increment:
    return type.less(a, b) ? a + 1 : 0;
  case Reduction::Exchange:
    return b;
  }
  llvm_unreachable("unhandled reduction");
}

uint64_t reduce(Reduction reduction, const Type &type, uint64_t old,
                uint64_t operand) {
  uint64_t result = 0;
  for (unsigned at = 0; at < type.bits * type.count; at += type.bits)
    result |=
        (reduceElement(reduction, type, old >> at, operand >> at) & type.mask())
        << at;
  return result;
}

} // namespace scalemm::sim
