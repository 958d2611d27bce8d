
// OWNERS warps share a scatter, and each owns the targets that hash to it. The warp scans all `length` positions, and calls
// `land` for its own in order. So it needs no atomics, and its sums are those of a serial loop.
template <int OWNERS, class Index, class Target, class Land> DEVICE void scatter_owned(u32 owner, Index length, Target target, Land land) {
    // Each thread looks up several targets before it waits for one.
    constexpr int BATCH = 8;
    for (Index first = 0; first < length; first += BATCH * WARP) {
        u32 owned = 0;
        UNROLL for (int part = 0; part < BATCH; part++) {
            const Index position = first + part * WARP + threadIdx.x % WARP;
            const u32 hash = scramble(target(minimum(position, length - 1)));
            owned |= u32(position < length && hash % OWNERS == owner) << part;
        }
        NO_UNROLL for (int part = 0; part < BATCH; part++) {
            for (u32 lanes = __ballot_sync(0xffffffffu, owned >> part & 1); lanes; lanes &= lanes - 1) land(first + part * WARP + __ffs(lanes) - 1);
        }
    }
}
