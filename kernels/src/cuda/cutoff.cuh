
// The greatest key of a row from which on the weights reach a budget, found as the CPU's `Cutoff` finds it. A block has a row.
namespace cutoff {

DEVICE int rank_of(float x) {
    const int bits = __float_as_uint(x);
    return bits < 0 ? -(bits & 0x7fffffff) : bits;
}

DEVICE float with_rank(int rank) { return __uint_as_float(rank < 0 ? u32(-rank) | 0x80000000u : u32(rank)); }

// Without HAS_WEIGHTS, each is 1.
template <bool HAS_WEIGHTS, class Index> DEVICE float find(u8* shared, const float* keys, const float* weights, Index length, float budget) {
    const float infinity = __uint_as_float(0x7f800000u);
    if (!(budget < infinity)) return -infinity;
    int low = rank_of(-infinity), high = rank_of(infinity);
    NO_UNROLL while (low < high) {
        const int middle = high - int((u32(high) - u32(low)) / 2);
        const float threshold = with_rank(middle);
        float total = 0.0f, above = infinity, below = -infinity;
        for (Index first = threadIdx.x; first < length; first += 8 * THREADS) {
            float batch[8], terms[8];
            UNROLL for (int turn = 0; turn < 8; turn++) {
                const Index at = first + turn * THREADS;
                batch[turn] = at < length ? load_readonly(keys + at) : -infinity;
                terms[turn] = HAS_WEIGHTS && at < length ? load_readonly(weights + at) : 1.0f;
            }
            UNROLL for (int turn = 0; turn < 8; turn++) {
                if (batch[turn] >= threshold) total += terms[turn], above = fminf(above, batch[turn]);
                else below = fmaxf(below, batch[turn]);
            }
        }
        total = team_reduce<THREADS, 1>(total, shared, [](float a, float b) { return a + b; });
        if (total >= budget && total > 0.0f) {
            low = maximum(middle, rank_of(team_reduce<THREADS, 1>(above, shared, [](float a, float b) { return fminf(a, b); })));
        } else {
            high = minimum(middle - 1, rank_of(team_reduce<THREADS, 1>(below, shared, [](float a, float b) { return fmaxf(a, b); })));
        }
    }
    return with_rank(low);
}

}  // namespace cutoff
