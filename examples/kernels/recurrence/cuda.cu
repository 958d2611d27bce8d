// kernel 0, phase 0: matmul [8 * T, 32] over 16
//   line 13   let seen = self.input(x);
//   d0        T <= 100
//   p0        reads xs [T, 8, 16]
//   p1        reads self.input.weight [32, 16]
//   p2        writes t2 [T, 8, 32]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index rows = 8 * d0, columns = 32, each = quotient(d0 + 3, 4);
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, 16};
    const auto lhs = read_as<Reading<true, 4, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (16), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto rhs = read_as<Reading<true, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (16), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        constexpr int count = 4;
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
                const float v0 = sums.of[lane];
                out0.of[lane] = v0;
            }
            store_pack(&p2[32 * i0 + i1], out0, count);
        }
    };
    typedef Finishing<true, 4, 2> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 1, phase 0: map [256]
//   line 17   scan(turn, zeros([8, 32]), xs).1
//   d0        T <= 100
//   p0        writes t0.0 [8, 32]
KERNEL(kernel1)(const u64* __restrict__ frame, const Places<1> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    float* __restrict__ p0 = operand<float>(frame, places.of[0]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 256) return;
    const Index i0 = row;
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
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[12288];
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
    const Index rows = 8, columns = 32, each = 1;
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, 32};
    const auto lhs = read_as<Reading<true, 4, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (32), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto rhs = read_as<Reading<true, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (32), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        const auto in2 = load_pack<1>(&p3[i1], 1);
        const auto in4 = load_pack<1>(&p4[i1], 1);
        Pack<float, 1> in1[SLOTS];
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            in1[slot] = load_pack<1>(&p2[256 * d64 + 32 * i0 + i1 - 256], 1);
        }
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            const auto sums = *as_pack<1>(results[slot].sums);
            const float v1 = in1[slot].of[0];
            const float v2 = in2.of[0];
            const float v4 = in4.of[0];
            const float v3 = v1 + v2;
            const float v0 = sums.of[0];
            const float v5 = v0 + v4;
            const float v6 = v3 + v5;
            const float v7 = tanhf(v6);
            p5[32 * i0 + i1] = v7;
            p6[256 * d64 + 32 * i0 + i1 - 256] = v7;
        }
    };
    typedef Finishing<true, 1, 8> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 3, phase 2: T times map [256]
//   line 14   let next = (seen + self.state(h)).tanh();
//   d0        T <= 100
//   p0        reads t10.t0 [8, 32]
//   p1        writes t0 [8, 32]
KERNEL(kernel3)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const Index d64 = places.of[2].offset;
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    float* __restrict__ p1 = operand<float>(frame, places.of[1]);
    if (d64 > d0) return;
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 256) return;
    const Index i0 = row;
    const float v0 = read(&p0[i0]);
    p1[i0] = v0;
}

// kernel 4, phase 3: map [256 * T]
//   line 17   scan(turn, zeros([8, 32]), xs).1
//   d0        T <= 100
//   p0        reads t3 [T, 8, 32]
//   p1        writes result [T, 8, 32]
KERNEL(kernel4)(const u64* __restrict__ frame, const Places<2> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    float* __restrict__ p1 = operand<float>(frame, places.of[1]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 64 * d0) return;
    const Index i0 = 4 * row;
    constexpr int count = 4;
    const Index first = i0;
    const auto in0 = load_pack<4>(&p0[i0], count);
    Pack<float, 4> out0 = {};
    UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane >= count) break;
        const Index i0 = first + lane;
        const float v0 = in0.of[lane];
        out0.of[lane] = v0;
    }
    store_pack(&p1[i0], out0, count);
}
