// Replaces operator new, for the whole process, with one that counts.

#include <cstdlib>
#include <new>

static thread_local long count = 0;

namespace scalemm {
long allocationCount() { return count; }
} // namespace scalemm

void *operator new(std::size_t bytes) {
  ++count;
  if (void *memory = std::malloc(bytes ? bytes : 1))
    return memory;
  throw std::bad_alloc();
}

void operator delete(void *memory) noexcept { std::free(memory); }
void operator delete(void *memory, std::size_t) noexcept { std::free(memory); }
