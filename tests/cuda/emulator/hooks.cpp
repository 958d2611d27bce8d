// Kernels are compiled for ThreadSanitizer, but linked to these hooks, which show each access to the checker or the counter.
#include <algorithm>

#include "emulator.h"

namespace emulator {
namespace {

template <Size BYTES, Touch TOUCH> inline void touch_aligned(std::uintptr_t address, Site site) {
    if (is_on_a_stack(address)) return;
    if (address % BYTES != 0) [[unlikely]] fault("misaligned access");
    mode == Mode::checked ? checker::touch_quickly(address, BYTES, TOUCH) : counter::touch(address, BYTES, TOUCH, site);
}

template <Touch TOUCH> void touch_range(std::uintptr_t address, Size bytes, Site site) {
    if (is_on_a_stack(address)) return;
    if (bytes == 32 || bytes == 64) {
        // A struct of this size is taken for a `Pack`, which moves 16 bytes at a time.
        for (Size offset = 0; offset < bytes; offset += 16) touch_aligned<16, TOUCH>(address + offset, site);
    } else {
        const Size piece = std::min<Size>(bytes & -bytes, 4);
        for (Size offset = 0; offset < bytes; offset += piece) observe(reinterpret_cast<void*>(address + offset), piece, TOUCH, site);
    }
}

}  // namespace

void observe(const void* pointer, Size bytes, Touch touch, Site site) {
    const auto address = reinterpret_cast<std::uintptr_t>(pointer);
    if (mode == Mode::checked) checker::touch(address, bytes, touch);
    if (mode == Mode::counted) counter::touch(address, bytes, touch, site);
}

void declare(const void* start, Size bytes, Size element_bytes, Access access) {
    mode == Mode::checked ? checker::declare(start, bytes, element_bytes, access) : counter::declare(start, bytes, access);
}

}  // namespace emulator

extern "C" {
using emulator::Touch;

// g++ calls these for an access whose type is aligned to its size, and the two for ranges otherwise.
#define HOOK(kind, bytes) \
    __attribute__((flatten)) void __tsan_##kind##bytes(std::uintptr_t address) { emulator::touch_aligned<bytes, Touch::kind>(address, CALLER); }
#define HOOKS(bytes) HOOK(read, bytes) HOOK(write, bytes)
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)

void __tsan_read_range(std::uintptr_t address, emulator::Size bytes) { emulator::touch_range<Touch::read>(address, bytes, CALLER); }
void __tsan_write_range(std::uintptr_t address, emulator::Size bytes) { emulator::touch_range<Touch::write>(address, bytes, CALLER); }
void __tsan_init() {}
void __ubsan_handle_type_mismatch_v1_abort() { emulator::fault("misaligned access"); }
}
