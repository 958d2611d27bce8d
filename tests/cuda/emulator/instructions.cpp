// The instructions that move memory or join a warp, as NVIDIA's PTX manual describes them.
#include <bit>
#include <cstring>
#include <vector>

#include "emulator.h"

namespace emulator {
namespace {

struct Copy {
    void* target;
    const void* source;
    int bytes, live;
    Size group;
};

struct Copies {
    std::vector<Copy> in_flight;
    Size committed_groups;
};

// One for each thread. The quick mode copies at once, so only one core uses these.
Copies copies[MAX_THREADS];

using Row = float __attribute__((vector_size(8 * sizeof(float))));

// What the lanes of the running warp give each other. A lane writes only its own parts, and reads other lanes' only
// from what the last completed operation left, so it may start its next operation before they have resumed.
struct Exchange {
    unsigned offered[WARP], shuffled[WARP];
    const void* row_addresses[WARP];
    std::uint16_t matrices[4][8][8];
    float a[16][16];
    Row b[16], c[16];
};

// The quickest kind of thread-local storage has room only for a pointer.
Exchange& exchange() {
    __attribute__((tls_model("initial-exec"))) static thread_local Exchange* of_core;
    if (!of_core) [[unlikely]] of_core = new Exchange;
    return *of_core;
}

unsigned lane_number() { return thread_number() % WARP; }

void require_alignment(const void* address, Size bytes, const char* what = "misaligned access") {
    if (reinterpret_cast<std::uintptr_t>(address) % bytes != 0) fault(what);
}

void require_whole_warp(unsigned mask) {
    if (mask != 0xffffffff) fault("an operation on part of a warp, which is not modelled");
}

// Gives every lane's value. There is one form for each instruction, so that lanes cannot meet in different ones.
enum class Gathering { shuffle, ballot };
template <Gathering> const unsigned* gather(unsigned mask, unsigned value) {
    require_whole_warp(mask);
    exchange().offered[lane_number()] = value;
    meet_warp([] { std::memcpy(exchange().shuffled, exchange().offered, sizeof Exchange::offered); });
    return exchange().shuffled;
}

// Threads 0 to 7 give the rows of the first matrix, 8 to 15 those of the second, and so on. A group of four threads
// gets a row, two elements each. With `.trans` it gets a column.
template <bool IS_TRANSPOSED> void ldmatrix(unsigned (&words)[4], const void* address, Site site) {
    require_alignment(address, 16);
    observe(address, 16, Touch::read_matrix_row, site);
    Exchange& warp = exchange();
    const unsigned lane = lane_number(), group = lane / 4, first = lane % 4 * 2;
    warp.row_addresses[lane] = address;
    meet_warp([] {
        Exchange& warp = exchange();
        for (unsigned row = 0; row < WARP; row++) std::memcpy(warp.matrices[row / 8][row % 8], warp.row_addresses[row], 16);
    });
    for (unsigned number = 0; number < 4; number++) {
        const auto& matrix = warp.matrices[number];
        const unsigned low = IS_TRANSPOSED ? matrix[first][group] : matrix[group][first];
        const unsigned high = IS_TRANSPOSED ? matrix[first + 1][group] : matrix[group][first + 1];
        words[number] = low | high << 16;
    }
}

// The manual's `groupID` and `threadID_in_group`.
struct Lane {
    unsigned group = lane_number() / 4, within = lane_number() % 4;
};

// Adds A times B to the accumulators, whose layout is the same for both shapes.
template <Arithmetic ARITHMETIC, int K> inline void accumulate(Exchange& warp, Lane lane, float (&sums)[4]) {
    const auto c = [&](unsigned i) { return reinterpret_cast<float*>(&warp.c[lane.group + (i < 2 ? 0 : 8)]) + lane.within * 2 + (i & 1); };
    for (unsigned i = 0; i < 4; i++) *c(i) = sums[i];
    meet_warp([] {
        if (mode == Mode::counted) counter::count_mma(ARITHMETIC, 16 * 8 * K);
        Exchange& warp = exchange();
        for (int row = 0; row < 16; row++) {
            Row sum = warp.c[row];
            for (int k = 0; k < K; k++) sum += warp.a[row][k] * warp.b[k];
            warp.c[row] = sum;
        }
    });
    for (unsigned i = 0; i < 4; i++) sums[i] = *c(i);
}

}  // namespace

void load_readonly(void* value, const void* source, Size bytes) {
    require_alignment(source, bytes);
    observe(source, bytes, Touch::read_only, CALLER);
    std::memcpy(value, source, bytes);
}

// The manual excuses no address from alignment, not even a source of which nothing is read.
void copy_async(void* target, const void* source, int bytes, int live) {
    // The form for older GPUs copies pairs of bytes.
    if (live < 0 || live > bytes || live % 2 != 0) fault("a copy of " + std::to_string(live) + " live bytes in " + std::to_string(bytes));
    require_alignment(target, bytes);
    if (mode == Mode::checked) require_alignment(source, bytes, live ? "misaligned access" : "misaligned source of a copy without live bytes");
    // The counter hears of a source without live bytes too, which keeps the lanes' copies in step.
    if (live > 0 || mode == Mode::counted) observe(source, live, Touch::read_only, CALLER);
    observe(target, bytes, Touch::start_copy, CALLER);
    Copies& thread = copies[thread_number()];
    thread.in_flight.push_back({target, source, bytes, live, thread.committed_groups});
}

void commit_copies() { copies[thread_number()].committed_groups++; }

// A copy that is in no group yet is not waited for.
void wait_for_copies(int pending) {
    Copies& thread = copies[thread_number()];
    auto copy = thread.in_flight.begin();
    for (; copy != thread.in_flight.end() && copy->group + pending < thread.committed_groups; ++copy) {
        std::memset(copy->target, 0, copy->bytes);
        if (copy->live > 0) std::memcpy(copy->target, copy->source, copy->live);
        observe(copy->target, copy->bytes, Touch::land_copy, CALLER);
    }
    thread.in_flight.erase(thread.in_flight.begin(), copy);
}

bool has_copies_in_flight() { return !copies[thread_number()].in_flight.empty(); }

// Of the warp operations, only this one orders accesses to memory.
void sync_warp(unsigned mask) {
    require_whole_warp(mask);
    meet_warp([] {
        if (mode == Mode::checked) checker::sync_warp();
    });
}

unsigned shuffle(unsigned mask, unsigned value, unsigned source_lane) {
    if (source_lane >= WARP) fault("a shuffle that is not modelled");
    return gather<Gathering::shuffle>(mask, value)[source_lane];
}

unsigned ballot(unsigned mask, bool vote) {
    const unsigned* votes = gather<Gathering::ballot>(mask, vote);
    unsigned bits = 0;
    for (unsigned lane = 0; lane < WARP; lane++) bits |= votes[lane] << lane;
    return bits;
}

void load_matrices(unsigned (&words)[4], const void* row) { ldmatrix<false>(words, row, CALLER); }
void load_transposed_matrices(unsigned (&words)[4], const void* row) { ldmatrix<true>(words, row, CALLER); }

// `mma.m16n8k8`. A TF32 number has no lowest 13 bits.
void multiply_tf32(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]) {
    const auto element = [](const unsigned* words, unsigned i) { return std::bit_cast<float>(words[i] & ~0x1fffu); };
    Exchange& warp = exchange();
    const Lane lane;
    for (unsigned i = 0; i < 4; i++) warp.a[lane.group + (i == 0 || i == 2 ? 0 : 8)][lane.within + (i < 2 ? 0 : 4)] = element(lhs, i);
    for (unsigned i = 0; i < 2; i++) warp.b[lane.within + (i == 0 ? 0 : 4)][lane.group] = element(rhs, i);
    accumulate<Arithmetic::tf32, 8>(warp, lane, sums);
}

// `mma.m16n8k16`. A word has two elements, the first in its low half.
void multiply_bf16(float (&sums)[4], const unsigned (&lhs)[4], const unsigned (&rhs)[2]) {
    const auto element = [](const unsigned* words, unsigned i) { return std::bit_cast<float>(i & 1 ? words[i / 2] & 0xffff0000 : words[i / 2] << 16); };
    Exchange& warp = exchange();
    const Lane lane;
    for (unsigned i = 0; i < 8; i++) {
        warp.a[lane.group + (i < 2 || (4 <= i && i < 6) ? 0 : 8)][lane.within * 2 + (i & 1) + (i < 4 ? 0 : 8)] = element(lhs, i);
    }
    for (unsigned i = 0; i < 4; i++) warp.b[lane.within * 2 + (i & 1) + (i < 2 ? 0 : 8)][lane.group] = element(rhs, i);
    accumulate<Arithmetic::bf16, 16>(warp, lane, sums);
}

}  // namespace emulator
