// kernel 0, phase 0: matmul [B, 128] over 128
//   line 11   let h = self.layer(x).relu();
//   line 12   x + h
//   d0        B <= 64
//   p0        reads x [B, 128]
//   p1        reads self.layer.weight [128, 128]
//   p2        reads self.layer.bias [128]
//   p3        writes result [B, 128]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<4> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[16384];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const Index rows = d0, columns = 128, each = 4 * quotient(d0 + 31, 32);
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, 128};
    const auto lhs = read_as<Reading<true, 4, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (128), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto rhs = read_as<Reading<true, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (128), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        constexpr int count = 4;
        const auto in2 = load_pack<4>(&p2[i1], count);
        Pack<float, 4> in1[SLOTS];
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            constexpr int count = 4;
            in1[slot] = load_pack<4>(&p0[128 * i0 + i1], count);
        }
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            constexpr int count = 4;
            const auto sums = *as_pack<4>(results[slot].sums);
            const Index first = i1;
            Pack<float, 4> out0 = {};
            UNROLL for (int lane = 0; lane < 4; lane++) {
                if (lane >= count) break;
                const Index i1 = first + lane;
                const float v1 = in1[slot].of[lane];
                const float v2 = in2.of[lane];
                const float v0 = sums.of[lane];
                const float v3 = v0 + v2;
                const float v4 = relu(v3);
                const float v5 = v1 + v4;
                out0.of[lane] = v5;
            }
            store_pack(&p3[128 * i0 + i1], out0, count);
        }
    };
    typedef Finishing<true, 4, 8> Finish;
    multiply<32, 32, 16, 4, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}
