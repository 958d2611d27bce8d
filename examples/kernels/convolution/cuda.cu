// kernel 0, phase 0: map [B, 1024, 3]
//   line 12   let planes = self.conv(x);
//   d0        B <= 8
//   p0        reads x [B, 3, 32, 32]
//   p1        writes t0 [B, 32, 32, 1, 3]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<2> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    float* __restrict__ p1 = operand<float>(frame, places.of[1]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 768 * d0) return;
    const Index i0 = quotient(quotient(row, 256), 3);
    const Index i2 = remainder(quotient(row, 256), 3);
    const Index i1 = 4 * remainder(row, 256);
    constexpr int count = 4;
    const Index first = i1;
    const auto in0 = load_pack<4>(&p0[3072 * i0 + i1 + 1024 * i2], count);
    UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane >= count) break;
        const Index i1 = first + lane;
        const float v0 = in0.of[lane];
        p1[3072 * i0 + 3 * i1 + i2] = v0;
    }
}

// kernel 1, phase 0: map [16]
//   line 13   let planes = self.norm(planes).relu();
//   d0        B <= 8
//   p0        reads self.norm.running_var [16]
//   p1        reads self.norm.weight [16]
//   p2        writes t2 [1, 16, 1, 1]
KERNEL(kernel1)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 16) return;
    const Index i0 = row;
    const float v0 = 1.0f;
    const float v1 = read(&p0[i0]);
    const float v2 = 1e-5f;
    const float v3 = v1 + v2;
    const float v4 = sqrtf(v3);
    const float v5 = v0 / v4;
    const float v6 = read(&p1[i0]);
    const float v7 = v5 * v6;
    p2[i0] = v7;
}

// kernel 2, phase 1: convolution [1, 1024 * B, 16] over 27
//   line 12   let planes = self.conv(x);
//   d0        B <= 8
//   p0        reads t0 [B, 32, 32, 1, 3]
//   p1        reads self.conv.weight [16, 3, 3, 3]
//   p2        writes t1 [1, 1024 * B, 16]
KERNEL(kernel2)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index rows = 1024 * d0, columns = 16, each = 32 * d0;
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Index i0 = batch;
    const Extent<Index> terms = {0, 27};
    const auto lhs = read_as<Reading<true, 1, false, false>>(p0 + (0), Index(32), Index(32), [=](Index at) -> Coordinates<Index> {
        const Index line = quotient(at, 32);
        const Index y = remainder(line, 32) * 1 - (1), x = remainder(at, 32) * 1 - (1);
        return {quotient(line, 32) * (3072) + y * (96) + x * (3), y, x};
    }, [=](Index at) -> Coordinates<Index> {
        const Index within = quotient(at, 3);
        const Index y = quotient(within, 3) * 1, x = remainder(within, 3) * 1;
        return {remainder(at, 3) * (1) + y * (96) + x * (3), y, x};
    });
    const auto rhs = read_as<Reading<true, 1, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (27), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i1 = results[0].row, i2 = results[0].column;
        constexpr int count = 4;
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i1 = results[slot].row, i2 = results[slot].column;
            constexpr int count = 4;
            const auto sums = *as_pack<4>(results[slot].sums);
            const Index first = i2;
            Pack<float, 4> out0 = {};
            UNROLL for (int lane = 0; lane < 4; lane++) {
                if (lane >= count) break;
                const Index i2 = first + lane;
                const float v0 = sums.of[lane];
                out0.of[lane] = v0;
            }
            store_pack(&p2[16 * i1 + i2], out0, count);
        }
    };
    typedef Finishing<true, 4, 2> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 3, phase 2: reduce [B, 16, 2, 16, 2, 16] over [2, 2]
//   line 13   let planes = self.norm(planes).relu();
//   line 14   planes.max_pool2d(2)
//   d0        B <= 8
//   p0        reads t1 [1, 1024 * B, 16]
//   p1        reads self.norm.running_mean [16]
//   p2        reads t2 [1, 16, 1, 1]
//   p3        reads self.norm.bias [16]
//   p4        writes result [B, 16, 16, 16]
KERNEL(kernel3)(const u64* __restrict__ frame, const Places<5> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    float* __restrict__ p4 = operand<float>(frame, places.of[4]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 1024 * d0) return;
    const Index i0 = quotient(quotient(row, 4), 256);
    const Index i1 = remainder(quotient(quotient(row, 4), 16), 16);
    const Index i3 = remainder(quotient(row, 4), 16);
    const Index i5 = 4 * remainder(row, 4);
    constexpr int count = 4;
    float sums8[] = {__uint_as_float(0xff800000u), __uint_as_float(0xff800000u), __uint_as_float(0xff800000u), __uint_as_float(0xff800000u)};
    for (Index position = 0; position < 4; position += 1) {
        const Index i2 = quotient(position, 2);
        const Index i4 = remainder(position, 2);
        const Index first = i5;
        const auto in0 = load_pack<4>(&p0[16384 * i0 + 1024 * i1 + 512 * i2 + 32 * i3 + 16 * i4 + i5], count);
        const auto in1 = load_pack<4>(&p1[i5], count);
        const auto in3 = load_pack<4>(&p2[i5], count);
        const auto in5 = load_pack<4>(&p3[i5], count);
        UNROLL for (int lane = 0; lane < 4; lane++) {
            if (lane >= count) break;
            const Index i5 = first + lane;
            const float v0 = in0.of[lane];
            const float v1 = in1.of[lane];
            const float v3 = in3.of[lane];
            const float v5 = in5.of[lane];
            const float v2 = v0 - v1;
            const float v4 = v2 * v3;
            const float v6 = v4 + v5;
            const float v7 = relu(v6);
            sums8[lane] = maximum(sums8[lane], v7);
        }
    }
    const Index first = i5;
    UNROLL for (int lane = 0; lane < 4; lane++) {
        if (lane >= count) break;
        const Index i5 = first + lane;
        const float v8 = sums8[lane];
        p4[4096 * i0 + 16 * i1 + i3 + 256 * i5] = v8;
    }
}
