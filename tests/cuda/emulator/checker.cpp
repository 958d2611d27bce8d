// Checks each of a kernel's memory accesses against what its launch declared, and against where its barriers lie.
#include <dlfcn.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

// When and by which lane memory was touched: a multiple of TICK, plus the lane. It is zero for never. Warps take
// turns, so the time also tells the warp.
using Stamp = std::uint32_t;
constexpr Stamp TICK = 64, SEVERAL_LANES = TICK - 1;
// Nothing is ordered after this one. It stands for a copy in flight, or a read through the read-only cache.
constexpr Stamp UNFINISHED = ~Stamp(0);

// When the running block, its present stretch between barriers, and the running warp's turn in that stretch began.
struct Clock {
    Stamp block, barrier, turn, now;
} clock;

struct Region {
    std::uintptr_t start;
    Size bytes;
    // A granule has 2 to this power of bytes.
    int granule_shift;
    Access access;
    // The last write and read of each granule, unless the region is only readable.
    Stamp *writes, *reads;
};

// Shared memory has no type, and its smallest element is a bf16.
constexpr Size SHARED_GRANULE = 2;

std::vector<Region> regions;
// The launch's first region of shared memory. It is kept apart, since most accesses go there.
Region shared;

Stamp tick() {
    if (clock.now >= UNFINISHED - 2 * TICK) fault("a launch that is too long to check");
    return clock.now += TICK;
}

[[noreturn]] __attribute__((noinline, cold)) void report(const Region& region, Size first, Size count, Touch touch) {
    const auto any = [=](const Stamp* stamps, auto holds) { return std::any_of(stamps + first, stamps + first + count, holds); };
    const auto is_unfinished = [](Stamp stamp) { return stamp == UNFINISHED; };
    if (region.access != Access::shared) {
        const bool is_read_only = touch == Touch::read_only || any(region.reads, is_unfinished);
        fault(is_read_only ? "read-only load of memory that the launch writes" : "race in global memory");
    }
    if (any(region.writes, is_unfinished)) fault("use of shared memory that a copy in flight writes");
    const bool reads = touch == Touch::read || touch == Touch::read_matrix_row;
    fault(reads && any(region.writes, [](Stamp stamp) { return stamp < clock.block; }) ? "read of unwritten shared memory" : "race in shared memory");
}

// The loops have no branch, so that a wide access takes a few vector instructions.
template <bool IS_SHARED> __attribute__((always_inline)) inline void record(const Region& region, Size first, Size count, Touch touch) {
    Stamp *__restrict writes = region.writes + first, *__restrict reads = region.reads + first;
    const Clock time = clock;
    // A matrix's row goes to other lanes than the one that names it.
    const Stamp now = time.now + (touch == Touch::read_matrix_row ? SEVERAL_LANES : thread_number() % WARP);
    // Nothing orders two blocks, only a barrier orders two warps, and a `__syncwarp` also orders two lanes.
    const auto is_unordered = [=](Stamp earlier) -> Stamp {
        return (!IS_SHARED & (earlier != 0) & (earlier < time.block)) | ((earlier >= time.barrier) & (earlier < time.turn)) |
               ((earlier >= time.now) & (earlier != now));
    };
    Stamp is_wrong = 0;
    if (touch == Touch::read_only) {
        for (Size at = 0; at < count; at++) is_wrong |= writes[at];
    } else if (touch == Touch::write || touch == Touch::start_copy) {
        for (Size at = 0; at < count; at++) is_wrong |= is_unordered(writes[at]) | is_unordered(reads[at]);
    } else if (touch != Touch::land_copy) {
        for (Size at = 0; at < count; at++) is_wrong |= is_unordered(writes[at]) | (IS_SHARED & (writes[at] < time.block));
    }
    if (is_wrong) [[unlikely]] report(region, first, count, touch);

    if (touch == Touch::read || touch == Touch::read_matrix_row) {
        for (Size at = 0; at < count; at++) reads[at] = is_unordered(reads[at]) ? reads[at] | SEVERAL_LANES : now;
    } else {
        std::fill_n(touch == Touch::read_only ? reads : writes, count, touch == Touch::read_only || touch == Touch::start_copy ? UNFINISHED : now);
    }
}

}  // namespace

__attribute__((noinline)) void checker::touch(std::uintptr_t address, Size bytes, Touch touch) {
    const bool writes = touch == Touch::write || touch == Touch::start_copy || touch == Touch::land_copy;
    for (const Region& region : regions) {
        if (address < region.start || address + bytes > region.start + region.bytes) continue;
        if (region.access == Access::readable && writes) continue;
        const bool is_shared = region.access == Access::shared;
        if (touch != Touch::read && touch != Touch::write && is_shared == (touch == Touch::read_only)) {
            fault(is_shared ? "shared memory where an instruction needs global" : "global memory where an instruction needs shared");
        }
        if (!region.writes) return;
        if (is_shared && bytes < SHARED_GRANULE) fault("an access to one byte of shared memory, which is not modelled");
        const Size first = (address - region.start) >> region.granule_shift;
        const Size count = ((address - region.start + bytes - 1) >> region.granule_shift) + 1 - first;
        return is_shared ? record<true>(region, first, count, touch) : record<false>(region, first, count, touch);
    }
    fault(writes ? "write out of bounds" : "read out of bounds");
}

void checker::touch_quickly(std::uintptr_t address, Size bytes, Touch touch) {
    const Size offset = address - shared.start;
    if (bytes < SHARED_GRANULE || offset >= shared.bytes || offset + bytes > shared.bytes) return checker::touch(address, bytes, touch);
    record<true>(shared, offset / SHARED_GRANULE, bytes / SHARED_GRANULE, touch);
}

void checker::start_block() { clock.block = clock.barrier = tick(); }
void checker::open_barrier() { clock.barrier = tick(); }
void checker::start_warp() { clock.turn = tick(); }
void checker::sync_warp() { tick(); }

void checker::end_launch() {
    for (const Region& region : regions) std::free(region.writes);
    regions.clear();
    shared = {};
    clock = {};
}

void checker::declare(const void* pointer, Size bytes, Size element_bytes, Access access) {
    const auto start = reinterpret_cast<std::uintptr_t>(pointer);
    for (const Region& region : regions) {
        if (region.start == start && region.access == access) return;
    }
    // Shared memory and tables of constants are in the kernel's library.
    if (const Size left = bytes_left(start)) {
        // A declared size is that at the bounds, and the caller's tensor may be smaller.
        bytes = std::min(bytes, left);
    } else if (Dl_info library; !dladdr(pointer, &library)) {
        fault("use of memory that is not allocated");
    }
    if (access == Access::readable) return regions.push_back({start, bytes, 0, access, nullptr, nullptr});
    const int granule_shift = std::countr_zero(access == Access::shared ? SHARED_GRANULE : element_bytes);
    const Size granules = (bytes >> granule_shift) + 1;
    const auto stamps = static_cast<Stamp*>(std::calloc(2 * granules, sizeof(Stamp)));
    // First, so that a read of it is recorded even if a readable region overlaps it.
    regions.insert(regions.begin(), {start, bytes, granule_shift, access, stamps, stamps + granules});
    if (access == Access::shared && !shared.start) shared = regions.front();
}

}  // namespace emulator
