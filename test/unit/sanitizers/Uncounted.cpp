// The sanitizers replace operator new themselves, so Allocations.cpp cannot.
// The tests that need it are left out, and would fail on this.

namespace scalemm {
long allocationCount() { return 0; }
} // namespace scalemm
