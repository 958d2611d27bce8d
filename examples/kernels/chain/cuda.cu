// kernel 0, phase 0: map [N]
//   line 6    let mixed = (x * 0.5 + y).leaky_relu(slope);
//   line 7    mixed * x.sigmoid() + 3.0
//   d0        N <= 10000
//   p0        reads x [N]
//   p1        reads y [N]
//   p2        reads slope []
//   p3        writes result [N]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<4> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= quotient(d0 + 3, 4)) return;
    const Index i0 = 4 * row;
    const int count = minimum<Index>(4, d0 - i0);
    const Index first = i0;
    const auto in0 = load_pack<4>(&p0[i0], count);
    const auto in3 = load_pack<4>(&p1[i0], count);
    const auto in7 = read(&p2[0]);
    Pack<float, 4> out0 = {};
    UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane >= count) break;
        const Index i0 = first + lane;
        const float v0 = in0.of[lane];
        const float v3 = in3.of[lane];
        const float v7 = in7;
        const float v1 = 0.5f;
        const float v2 = v0 * v1;
        const float v4 = v2 + v3;
        const float v5 = 0.0f;
        const bool v6 = v4 <= v5;
        const float v8 = 0.0f;
        const bool v9 = v7 == v8;
        const float v10 = v4 * v7;
        const float v11 = v9 ? v5 : v10;
        const float v12 = v6 ? v11 : v4;
        const float v13 = sigmoid(v0);
        const float v14 = v12 * v13;
        const float v15 = 3.0f;
        const float v16 = v14 + v15;
        out0.of[lane] = v16;
    }
    store_pack(&p3[i0], out0, count);
}
