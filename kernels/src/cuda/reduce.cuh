
// Combines the values of a team of threads that lie STRIDE apart, and gives each the same result. Every thread of the
// block must call it. `shared` has a word for each thread, unless a team lies within a warp.
template <int TEAM, int STRIDE, class T, class Combine> DEVICE T team_reduce(T value, u8* shared, Combine combine) {
    constexpr int SPAN = TEAM * STRIDE;
    UNROLL for (int distance = smaller(SPAN, WARP) / 2; distance >= STRIDE; distance /= 2) {
        const T other = __shfl_xor_sync(0xffffffffu, value, distance);
        // Both partners combine in one order, so that they agree even on the sign of a zero.
        value = threadIdx.x & distance ? combine(other, value) : combine(value, other);
    }
    if constexpr (SPAN > WARP && TEAM > 1) {
        constexpr int APART = STRIDE > WARP ? STRIDE : WARP;
        T* values = reinterpret_cast<T*>(shared);
        values[threadIdx.x] = value;
        __syncthreads();
        const int first = threadIdx.x / SPAN * SPAN + threadIdx.x % APART;
        value = values[first];
        UNROLL for (int other = APART; other < SPAN; other += APART) value = combine(value, values[first + other]);
        __syncthreads();
    }
    return value;
}
