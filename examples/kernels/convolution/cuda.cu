// kernel 0, phase 0: convolution [1, 1024 * B, 16] over 27
//   line 12   let planes = self.conv(x);
//   d0        B <= 8
//   p0        reads x [B, 3, 32, 32]
//   p1        reads self.conv.weight [16, 3, 3, 3]
//   p2        writes t0 [1, 1024 * B, 16]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<3> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(16) float shared[3072];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index block = blockIdx.x, each = 64 * d0;
    if (block >= each * (1)) return;
    const Index i0 = quotient(block, each);
    const auto lhs = [=](Index row, Index k) {
        const Index line = quotient(row, 32), within = quotient(k, 3);
        const Index y = remainder(line, 32) * 1 + quotient(within, 3) * 1 - (1);
        const Index x = remainder(row, 32) * 1 + remainder(within, 3) * 1 - (1);
        if (y < 0 || y >= 32 || x < 0 || x >= 32) return 0.0f;
        const Index corner = 0 + quotient(line, 32) * (3072) + remainder(k, 3) * (1024);
        return p0[corner + y * (32) + x * (1)];
    };
    const auto rhs = [=](Index column, Index k) -> float { return p1[(remainder(k, 3) * 9 + quotient(k, 3)) * 16 + column]; };
    const auto epilogue = [=](Index row, Index i2, float sum) {
        const Index i1 = row;
        const float v0 = sum;
        p2[16 * i1 + i2] = v0;
    };
    const Extent<Index> rows = {16 * quotient(remainder(block, each), 1), 1024 * d0};
    const Extent<Index> columns = {16 * remainder(block, 1), 16};
    multiply<16, 64, true, false>(shared, rows, columns, Index(27), lhs, rhs, epilogue);
}

// kernel 1, phase 0: map [16]
//   line 13   let planes = self.norm(planes).relu();
//   d0        B <= 8
//   p0        reads self.norm.running_var [16]
//   p1        reads self.norm.weight [16]
//   p2        writes t1 [1, 16, 1, 1]
KERNEL(kernel1)(const u64* __restrict__ frame, const Places<3> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= 16) return;
    const Index i0 = thread;
    const float v0 = 1.0f;
    const float v1 = p0[i0];
    const float v2 = 1e-5f;
    const float v3 = v1 + v2;
    const float v4 = sqrtf(v3);
    const float v5 = v0 / v4;
    const float v6 = p1[i0];
    const float v7 = v5 * v6;
    p2[i0] = v7;
}

// kernel 2, phase 1: reduce [B, 16, 2, 16, 2, 16] over [2, 2]
//   line 13   let planes = self.norm(planes).relu();
//   line 14   planes.max_pool2d(2)
//   d0        B <= 8
//   p0        reads t0 [1, 1024 * B, 16]
//   p1        reads self.norm.running_mean [16]
//   p2        reads t1 [1, 16, 1, 1]
//   p3        reads self.norm.bias [16]
//   p4        writes result [B, 16, 16, 16]
KERNEL(kernel2)(const u64* __restrict__ frame, const Places<5> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(16) float shared[256];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    float* __restrict__ p4 = operand<float>(frame, places.of[4]);
    const Index rows = 4096 * d0, first_row = Index(blockIdx.x) * 64;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 64 % 4, team = threadIdx.x / 1 % 64;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row, length = is_live ? 4 : 0;
    const Index i0 = quotient(row, 4096);
    const Index i1 = remainder(quotient(row, 256), 16);
    const Index i3 = remainder(quotient(row, 16), 16);
    const Index i5 = remainder(row, 16);
    float v8 = __uint_as_float(0xff800000u);
    for (Index position = member; position < length; position += 4) {
        const Index i2 = quotient(position, 2);
        const Index i4 = remainder(position, 2);
        const float v0 = p0[16384 * i0 + 1024 * i1 + 512 * i2 + 32 * i3 + 16 * i4 + i5];
        const float v1 = p1[i5];
        const float v2 = v0 - v1;
        const float v3 = p2[i5];
        const float v4 = v2 * v3;
        const float v5 = p3[i5];
        const float v6 = v4 + v5;
        const float v7 = relu(v6);
        v8 = maximum(v8, v7);
    }
    v8 = team_reduce<4, 64>(v8, shared, [](float a, float b) { return maximum(a, b); });
    if (is_live && member == 0) {
        p4[4096 * i0 + 16 * i1 + i3 + 256 * i5] = v8;
    }
}
