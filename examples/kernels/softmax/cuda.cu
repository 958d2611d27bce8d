// kernel 0, phase 0: reduce [B, 1000] over [1000]
//   line 6    let scaled = logits / temperature;
//   line 7    scaled.softmax(-1)
//   d0        B <= 64
//   p0        reads logits [B, 1000]
//   p1        reads temperature []
//   p2        writes result [B, 1000]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<3> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[4];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index rows = d0, first_row = Index(blockIdx.x) * 8;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 1 % 32, team = threadIdx.x / 32 % 8;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row, length = is_live ? 1000 : 0;
    const Index i0 = row;
    float v3 = __uint_as_float(0xff800000u);
    for (Index position = member; position < length; position += 32) {
        const Index i1 = position;
        const float v0 = p0[1000 * i0 + i1];
        const float v1 = p1[0];
        const float v2 = v0 / v1;
        v3 = maximum(v3, v2);
    }
    v3 = team_reduce<32, 1>(v3, nullptr, [](float a, float b) { return maximum(a, b); });
    float v6 = 0.0f;
    for (Index position = member; position < length; position += 32) {
        const Index i1 = position;
        const float v0 = p0[1000 * i0 + i1];
        const float v1 = p1[0];
        const float v2 = v0 / v1;
        const float v4 = v2 - v3;
        const float v5 = expf(v4);
        v6 = v6 + v5;
    }
    v6 = team_reduce<32, 1>(v6, nullptr, [](float a, float b) { return a + b; });
    for (Index position = member; position < length; position += 32) {
        const Index i1 = position;
        const float v0 = p0[1000 * i0 + i1];
        const float v1 = p1[0];
        const float v2 = v0 / v1;
        const float v4 = v2 - v3;
        const float v5 = expf(v4);
        const float v7 = v5 / v6;
        p2[1000 * i0 + i1] = v7;
    }
}
