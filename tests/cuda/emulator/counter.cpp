// Counts what a launch would cost on a GPU, from a sample of its blocks, and appends a line of JSON to the file that
// EMULATOR_COUNTS names. Nothing is counted until that file exists, so a program creates it when it has set up.
//
// A sample's writes are undone, since a later kernel could take part of a result for a failed guard. So large tensors hold
// zeros. Only launches of a few blocks take effect, which keeps such state as a cache's length right.
#include <algorithm>
#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <unordered_map>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

constexpr Size SECTOR = 32, BANKS = 32, BANK_BYTES = 4;
// A sample ends after so many blocks, or with the block that takes it past so many accesses.
constexpr Size MOST_BLOCKS = 8, MOST_ACCESSES = 1 << 19;
// A thread that reads so often has not returned at once.
constexpr Size MOST_IDLE_READS = 256;

// These are sums over the sampled blocks.
struct Counts {
    Size accesses, sectors, used_bytes, shared_passes, conflicts, conflicts_beside_mma;
    Size multiply_adds[3];
} counts;

struct Region {
    std::uintptr_t start;
    Size bytes;
    Access access;
    Size sectors;
};

std::vector<Region> regions;

// One instruction of one warp. A lane that takes no part has no bytes.
struct WarpAccess {
    std::uintptr_t addresses[WARP];
    std::uint8_t bytes[WARP];
};

// What one place in a kernel's code has done since the warp last met. The lanes' nth accesses there form one instruction.
struct Trace {
    Size region;
    std::vector<WarpAccess> accesses;
    unsigned lengths[WARP];
};

// A copy's two addresses come from one place, so a key also says whether its memory is shared.
std::unordered_map<std::uintptr_t, Trace> traces;
std::vector<Trace*> open_traces;

// What the running warp has done since the last barrier.
struct Turn {
    Size conflicts;
    bool has_mma;
} turn;

struct Overwritten {
    void* address;
    Size bytes;
    char contents[16];
};

std::vector<Overwritten> overwritten;

Size region_of(std::uintptr_t address, Size likely) {
    const auto holds = [=](const Region& region) { return address - region.start < region.bytes; };
    if (likely < regions.size() && holds(regions[likely])) return likely;
    const Size found = std::ranges::find_if(regions, holds) - regions.begin();
    if (found == regions.size()) fault("access out of bounds");
    return found;
}

// A load of one address by several lanes is left out. It fetches a scalar, such as a pointer or a rate, which stays in the cache.
void count_sectors(const WarpAccess& access, Region& region) {
    struct Sector {
        std::uintptr_t number;
        std::uint32_t used;
    } sectors[WARP];
    Size count = 0, lanes = 0, widest = 0, used_bytes = 0;
    for (unsigned lane = 0; lane < WARP; lane++) {
        if (access.bytes[lane] == 0) continue;
        const std::uintptr_t address = access.addresses[lane];
        Sector* const sector = std::ranges::find(sectors, sectors + count, address / SECTOR, &Sector::number);
        if (sector == sectors + count) sectors[count++] = {address / SECTOR, 0};
        sector->used |= ((1u << access.bytes[lane]) - 1) << address % SECTOR;
        lanes++;
        widest = std::max<Size>(widest, access.bytes[lane]);
    }
    for (Size at = 0; at < count; at++) used_bytes += std::popcount(sectors[at].used);
    if (lanes > 1 && used_bytes == widest) return;
    region.sectors += count;
    counts.sectors += count;
    counts.used_bytes += used_bytes;
}

// A pass serves 128 bytes' worth of lanes: the warp for accesses of up to 4 bytes, half of it for 8, and a quarter for 16.
// It is repeated for each further word that those lanes need from one bank.
void count_conflicts(const WarpAccess& access) {
    const Size width = std::max<Size>(std::ranges::max(access.bytes), BANK_BYTES), lanes = BANKS * BANK_BYTES / width;
    for (Size first = 0; first < WARP; first += lanes) {
        // Accesses are aligned, so two of them share either all their banks or none.
        std::uintptr_t in_bank[BANKS][WARP];
        std::uint8_t lengths[BANKS] = {};
        for (Size lane = first; lane < first + lanes; lane++) {
            if (access.bytes[lane] == 0) continue;
            const std::uintptr_t word = access.addresses[lane] / BANK_BYTES;
            std::uintptr_t* const words = in_bank[word % BANKS];
            std::uint8_t& length = lengths[word % BANKS];
            if (std::find(words, words + length, word) == words + length) words[length++] = word;
        }
        const Size passes = std::ranges::max(lengths);
        counts.shared_passes += passes;
        turn.conflicts += passes - (passes > 0);
    }
}

// Neighbouring blocks may differ in a pattern, so the steps are the golden ratio of the grid, from its middle on.
Size run_sample(const std::vector<unsigned>& live) {
    Size step = live.size() * 0.618 + 1, sampled = 0;
    while (std::gcd(step, live.size()) > 1) step++;
    for (; sampled < std::min(live.size(), MOST_BLOCKS) && counts.accesses < MOST_ACCESSES; sampled++) {
        run_block(live[(live.size() / 2 + sampled * step) % live.size()]);
        for (; !overwritten.empty(); overwritten.pop_back()) {
            std::memcpy(overwritten.back().address, overwritten.back().contents, overwritten.back().bytes);
        }
    }
    return sampled;
}

// The fields of a launch's line, scaled up from the sample.
std::string measure(unsigned blocks) {
    std::vector<unsigned> live;
    for (unsigned block = 0; block < blocks; block++) {
        counts = {};
        if (is_live(block)) live.push_back(block);
    }
    counts = {};
    const Size sampled = run_sample(live);
    const auto scaled = [&](Size count) { return sampled ? (count * live.size() + sampled - 1) / sampled : 0; };
    // What is read twice is taken to come from a cache.
    Size bytes = 0;
    for (const Region& region : regions) bytes += std::min(region.bytes, scaled(region.sectors * SECTOR));

    std::string fields;
    const auto add = [&](const char* name, Size value) { fields += ", \"" + std::string(name) + "\": " + std::to_string(value); };
    add("blocks", blocks);
    add("live_blocks", live.size());
    add("bytes", bytes);
    add("sectors", scaled(counts.sectors));
    add("used_bytes", scaled(counts.used_bytes));
    add("shared_passes", scaled(counts.shared_passes));
    add("conflicts", scaled(counts.conflicts));
    add("conflicts_beside_mma", scaled(counts.conflicts_beside_mma));
    add("f32_operations", 2 * scaled(counts.multiply_adds[int(Arithmetic::f32)]));
    add("tf32_operations", 2 * scaled(counts.multiply_adds[int(Arithmetic::tf32)]));
    add("bf16_operations", 2 * scaled(counts.multiply_adds[int(Arithmetic::bf16)]));
    return fields;
}

}  // namespace

void count_fma() { counts.multiply_adds[int(Arithmetic::f32)]++; }

void counter::count_mma(Arithmetic arithmetic, Size multiply_adds) {
    counts.multiply_adds[int(arithmetic)] += multiply_adds;
    turn.has_mma = true;
}

void counter::declare(const void* pointer, Size bytes, Access access) {
    const auto start = reinterpret_cast<std::uintptr_t>(pointer);
    const auto is_same = [=](const Region& region) { return region.start == start && region.bytes == bytes && region.access == access; };
    if (std::ranges::none_of(regions, is_same)) regions.push_back({start, bytes, access, 0});
}

__attribute__((noinline)) void counter::touch(std::uintptr_t address, Size bytes, Touch touch, Site site) {
    if (touch == Touch::land_copy) return;
    counts.accesses++;
    if (is_probing()) {
        if ((touch != Touch::read && touch != Touch::read_only) || counts.accesses > MOST_IDLE_READS * (thread_number() + 1)) end_probe();
        return;
    }
    Trace& trace = traces[2 * site + (touch == Touch::start_copy)];
    if (trace.accesses.empty()) open_traces.push_back(&trace);
    if (bytes > 0) trace.region = region_of(address, trace.region);
    const unsigned lane = thread_number() % WARP, position = trace.lengths[lane]++;
    if (position == trace.accesses.size()) trace.accesses.emplace_back();
    trace.accesses[position].addresses[lane] = address;
    trace.accesses[position].bytes[lane] = bytes;
    if (touch == Touch::write && regions[trace.region].access != Access::shared) {
        Overwritten& old = overwritten.emplace_back(reinterpret_cast<void*>(address), bytes);
        std::memcpy(old.contents, old.address, bytes);
    }
}

void counter::meet_warp() {
    for (Trace* trace : open_traces) {
        Region& region = regions[trace->region];
        for (const WarpAccess& access : trace->accesses) region.access == Access::shared ? count_conflicts(access) : count_sectors(access, region);
        trace->accesses.clear();
        std::ranges::fill(trace->lengths, 0);
    }
    open_traces.clear();
}

void counter::end_turn() {
    meet_warp();
    counts.conflicts += turn.conflicts;
    if (turn.has_mma) counts.conflicts_beside_mma += turn.conflicts;
    turn = {};
}

void counter::count_launch(const std::string& name, const Kernel& kernel, unsigned blocks) {
    // Launches of one kernel with one grid are taken to be alike.
    static std::map<std::pair<const Kernel*, unsigned>, std::string> measured;
    const char* path = std::getenv("EMULATOR_COUNTS");
    if (std::filesystem::exists(path)) {
        std::string& fields = measured[{&kernel, blocks}];
        if (fields.empty()) fields = measure(blocks);
        std::ofstream(path, std::ios::app) << "{\"name\": \"" << name << "\", \"program\": " << program_of(kernel) << fields << "}\n";
    }
    if (blocks <= MOST_BLOCKS) {
        for (unsigned block = 0; block < blocks; block++) run_block(block);
    }
    overwritten.clear();
    regions.clear();
    traces.clear();
}

}  // namespace emulator
