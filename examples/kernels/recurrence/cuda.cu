// kernel 0, phase 0: matmul [8 * T, 32] over 16
//   line 13   let seen = self.input(x);
//   d0        T <= 100
//   p0        reads xs [T, 8, 16]
//   p1        reads self.input.weight [32, 16]
//   p2        writes t2 [T, 8, 32]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<3> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(16) float shared[3072];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index block = blockIdx.x, each = 2 * quotient(d0 + 1, 2);
    if (block >= each * (1)) return;
    const auto lhs = [=](Index row, Index k) {
        return p0[row * 16 + k];
    };
    const auto rhs = [=](Index column, Index k) -> float { return p1[k + column * 16]; };
    const auto epilogue = [=](Index row, Index i1, float sum) {
        const Index i0 = row;
        const float v0 = sum;
        p2[32 * i0 + i1] = v0;
    };
    const Extent<Index> rows = {16 * quotient(remainder(block, each), 2), 8 * d0};
    const Extent<Index> columns = {16 * remainder(block, 2), 32};
    multiply<16, 64, true, true>(shared, rows, columns, Index(16), lhs, rhs, epilogue);
}

// kernel 1, phase 0: map [256]
//   line 17   scan(turn, zeros([8, 32]), xs).1
//   d0        T <= 100
//   p0        writes t0.0 [8, 32]
KERNEL(kernel1)(const u64* __restrict__ frame, const Places<1> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    float* __restrict__ p0 = operand<float>(frame, places.of[0]);
    const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= 256) return;
    const Index i0 = thread;
    const float v0 = 0.0f;
    p0[i0] = v0;
}

// kernel 2, phase 1: T times matmul [8, 32] over 32
//   line 13   let seen = self.input(x);
//   line 14   let next = (seen + self.state(h)).tanh();
//   d0        T <= 100
//   p0        reads t0 [8, 32]
//   p1        reads self.state.weight [32, 32]
//   p2        reads t2 [1, 8, 32]
//   p3        reads self.input.bias [32]
//   p4        reads self.state.bias [32]
//   p5        writes t10.t0 [8, 32]
//   p6        writes t3 [1, 8, 32]
KERNEL(kernel2)(const u64* __restrict__ frame, const Places<8> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(16) float shared[3072];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const Index d64 = places.of[7].offset;
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    const float* __restrict__ p4 = operand<const float>(frame, places.of[4]);
    float* __restrict__ p5 = operand<float>(frame, places.of[5]);
    float* __restrict__ p6 = operand<float>(frame, places.of[6]);
    if (d64 > d0) return;
    const Index block = blockIdx.x, each = 2;
    if (block >= each * (1)) return;
    const auto lhs = [=](Index row, Index k) {
        return p0[row * 32 + k];
    };
    const auto rhs = [=](Index column, Index k) -> float { return p1[k + column * 32]; };
    const auto epilogue = [=](Index row, Index i1, float sum) {
        const Index i0 = row;
        const float v1 = p2[256 * d64 + 32 * i0 + i1 - 256];
        const float v2 = p3[i1];
        const float v3 = v1 + v2;
        const float v0 = sum;
        const float v4 = p4[i1];
        const float v5 = v0 + v4;
        const float v6 = v3 + v5;
        const float v7 = tanhf(v6);
        p5[32 * i0 + i1] = v7;
        p6[256 * d64 + 32 * i0 + i1 - 256] = v7;
    };
    const Extent<Index> rows = {16 * quotient(remainder(block, each), 2), 8};
    const Extent<Index> columns = {16 * remainder(block, 2), 32};
    multiply<16, 64, true, true>(shared, rows, columns, Index(32), lhs, rhs, epilogue);
}

// kernel 3, phase 2: T times map [256]
//   line 14   let next = (seen + self.state(h)).tanh();
//   d0        T <= 100
//   p0        reads t10.t0 [8, 32]
//   p1        writes t0 [8, 32]
KERNEL(kernel3)(const u64* __restrict__ frame, const Places<3> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const Index d64 = places.of[2].offset;
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    float* __restrict__ p1 = operand<float>(frame, places.of[1]);
    if (d64 > d0) return;
    const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= 256) return;
    const Index i0 = thread;
    const float v0 = p0[i0];
    p1[i0] = v0;
}

// kernel 4, phase 3: map [256 * T]
//   line 17   scan(turn, zeros([8, 32]), xs).1
//   d0        T <= 100
//   p0        reads t3 [T, 8, 32]
//   p1        writes result [T, 8, 32]
KERNEL(kernel4)(const u64* __restrict__ frame, const Places<2> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    float* __restrict__ p1 = operand<float>(frame, places.of[1]);
    const Index thread = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (thread >= 64 * d0) return;
    const Index first = 4 * remainder(thread, 64 * d0);
    Index i0 = first;
    const int count = 256 * d0 - first < 4 ? 256 * d0 - first : 4;
    const auto in0 = load_quad(&p0[i0], count);
    Quad<float> out0 = {};
    UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane >= count) break;
        i0 = first + lane;
        const float v0 = in0.of[lane];
        out0.of[lane] = v0;
    }
    i0 = first;
    store_quad(&p1[i0], out0, count);
}
