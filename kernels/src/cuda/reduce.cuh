
// Combines the values of a team of threads that lie STRIDE apart, and gives each the same result.
// Every thread of the block must call it. `shared` has THREADS floats, unless teams are runs of a warp.
template <int TEAM, int STRIDE, class T, class Combine> DEVICE T team_reduce(T value, float* shared, Combine combine) {
    constexpr int SHUFFLED = STRIDE > 1 ? 1 : TEAM < WARP ? TEAM : WARP;
    UNROLL for (int distance = SHUFFLED / 2; distance > 0; distance /= 2) {
        const T other = __shfl_xor_sync(0xffffffffu, value, distance);
        // Both partners combine in one order, so that they agree even on the sign of a zero.
        value = threadIdx.x & distance ? combine(other, value) : combine(value, other);
    }
    if constexpr (SHUFFLED < TEAM) {
        T* values = reinterpret_cast<T*>(shared);
        values[threadIdx.x] = value;
        __syncthreads();
        const int first = threadIdx.x % STRIDE;
        value = values[first];
        UNROLL for (int member = SHUFFLED; member < TEAM; member += SHUFFLED) value = combine(value, values[first + member * STRIDE]);
        __syncthreads();
    }
    return value;
}
