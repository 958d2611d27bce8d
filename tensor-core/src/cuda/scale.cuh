
// A factor of 0 clears a NaN too.
KERNEL(scale)(float* values, u64 count, float factor) {
    const u64 position = u64(blockIdx.x) * THREADS + threadIdx.x;
    if (position >= count) return;
    declare(values, count * sizeof(float));
    values[position] = factor == 0.0f ? 0.0f : factor * values[position];
}
