// kernel 0, phase 0: reduce [B, 1000] over [1000]
//   line 6    let scaled = logits / temperature;
//   line 7    scaled.softmax(-1)
//   d0        B <= 64
//   p0        reads logits [B, 1000]
//   p1        reads temperature []
//   p2        writes result [B, 1000]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[512];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[4];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index rows = d0, first_row = Index(blockIdx.x) * 1;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 1 % 128, team = threadIdx.x / 128 % 1;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row;
    const Index i0 = row;
    Pack<float, 4> in0[2];
    UNROLL for (int slot = 0; slot < 2; slot++) {
        const Index position = member + slot * 128;
        if (is_live && position < 250) {
            const Index i1 = 4 * position;
            constexpr int count = 4;
            in0[slot] = load_pack<4>(&p0[1000 * i0 + i1], count);
        }
    }
    float sums3[] = {__uint_as_float(0xff800000u)};
    UNROLL for (int slot = 0; slot < 2; slot++) {
        const Index position = member + slot * 128;
        if (is_live && position < 250) {
            const Index i1 = 4 * position;
            constexpr int count = 4;
            const Index first = i1;
            const auto in1 = read(&p1[0]);
            UNROLL for (int lane = 0; lane < 4; lane++) {
                if (lane >= count) break;
                const Index i1 = first + lane;
                const float v0 = in0[slot].of[lane];
                const float v1 = in1;
                const float v2 = v0 / v1;
                sums3[0] = maximum(sums3[0], v2);
            }
        }
    }
    UNROLL for (float& sum : sums3) sum = team_reduce<128, 1>(sum, shared, [](float a, float b) { return maximum(a, b); });
    float sums6[] = {0.0f};
    UNROLL for (int slot = 0; slot < 2; slot++) {
        const Index position = member + slot * 128;
        if (is_live && position < 250) {
            const Index i1 = 4 * position;
            constexpr int count = 4;
            const Index first = i1;
            const auto in1 = read(&p1[0]);
            UNROLL for (int lane = 0; lane < 4; lane++) {
                if (lane >= count) break;
                const Index i1 = first + lane;
                const float v0 = in0[slot].of[lane];
                const float v1 = in1;
                const float v2 = v0 / v1;
                const float v3 = sums3[0];
                const float v4 = v2 - v3;
                const float v5 = expf(v4);
                sums6[0] = sums6[0] + v5;
            }
        }
    }
    UNROLL for (float& sum : sums6) sum = team_reduce<128, 1>(sum, shared, [](float a, float b) { return a + b; });
    UNROLL for (int slot = 0; slot < 2; slot++) {
        const Index position = member + slot * 128;
        if (is_live && position < 250) {
            const Index i1 = 4 * position;
            constexpr int count = 4;
            const Index first = i1;
            const auto in1 = read(&p1[0]);
            Pack<float, 4> out0 = {};
            UNROLL for (int lane = 0; lane < 4; lane++) {
                if (lane >= count) break;
                const Index i1 = first + lane;
                const float v0 = in0[slot].of[lane];
                const float v1 = in1;
                const float v2 = v0 / v1;
                const float v3 = sums3[0];
                const float v4 = v2 - v3;
                const float v5 = expf(v4);
                const float v6 = sums6[0];
                const float v7 = v5 / v6;
                out0.of[lane] = v7;
            }
            store_pack(&p2[1000 * i0 + i1], out0, count);
        }
    }
}
