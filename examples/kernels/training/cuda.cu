// kernel 0, phase 0: matmul [B, 32] over 64
//   line 12   let h = self.fc1(x).relu();
//   d0        B <= 32
//   p0        reads x [B, 64]
//   p1        reads self.fc1.weight [32, 64]
//   p2        reads self.fc1.bias [32]
//   p3        writes t0 [B, 32]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<4> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const Index rows = d0, columns = 32, each = quotient(d0 + 31, 32);
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, 64};
    const auto lhs = read_as<Reading<true, 4, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (64), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto rhs = read_as<Reading<true, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (64), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        const auto in1 = load_pack<1>(&p2[i1], 1);
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            const auto sums = *as_pack<1>(results[slot].sums);
            const float v1 = in1.of[0];
            const float v0 = sums.of[0];
            const float v2 = v0 + v1;
            const float v3 = relu(v2);
            p3[32 * i0 + i1] = v3;
        }
    };
    typedef Finishing<true, 1, 8> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 1, phase 0: reduce [B] over [B]
//   line 14   let loss = cross_entropy(logits, y);
//   d0        B <= 32
//   p0        reads y [B] u32
//   p1        writes t4 [B] u32
//   p2        writes t5 [1] u32
//   p3        writes t6 [1]
//   p4        writes guard.0 [] u32
KERNEL(kernel1)(const u64* __restrict__ frame, const Places<5> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[8];
    const u32* __restrict__ p0 = operand<const u32>(frame, places.of[0]);
    u32* __restrict__ p1 = operand<u32>(frame, places.of[1]);
    u32* __restrict__ p2 = operand<u32>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    u32* __restrict__ p4 = operand<u32>(frame, places.of[4]);
    const Index rows = 1, first_row = Index(blockIdx.x) * 4;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 1 % 32, team = threadIdx.x / 32 % 4;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row;
    u32 sums6[] = {0u};
    u32 sums10[] = {0u};
    for (Index position = member; is_live && position < d0; position += 32) {
        const Index i0 = position;
        const u32 v0 = read(&p0[i0]);
        const u32 v1 = 4294967295u;
        const bool v2 = v0 == v1;
        const bool v3 = !v2;
        const u32 v4 = 0u;
        const u32 v5 = v3 ? v0 : v4;
        const u32 v9 = u32(v3);
        const u32 v7 = 10u;
        const u32 v8 = v3 ? v0 : v7;
        sums6[0] = maximum(sums6[0], v5);
        sums10[0] = sums10[0] + v9;
        p1[i0] = v8;
    }
    UNROLL for (u32& sum : sums6) sum = team_reduce<32, 1>(sum, nullptr, [](u32 a, u32 b) { return maximum(a, b); });
    UNROLL for (u32& sum : sums10) sum = team_reduce<32, 1>(sum, nullptr, [](u32 a, u32 b) { return a + b; });
    if (is_live && member == 0) {
        const u32 v10 = sums10[0];
        const float v11 = 1.0f;
        const float v12 = float(v10);
        const float v13 = v11 / v12;
        const float v14 = -v13;
        const u32 v6 = sums6[0];
        p2[0] = v10;
        p3[0] = v14;
        p4[0] = v6;
    }
}

// kernel 2, phase 1: matmul [B, 10] over 32
//   line 13   let logits = self.fc2(h);
//   d0        B <= 32
//   p0        reads t0 [B, 32]
//   p1        reads self.fc2.weight [10, 32]
//   p2        writes t1 [B, 10]
KERNEL(kernel2)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index rows = d0, columns = 10, each = quotient(d0 + 31, 32);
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
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            const auto sums = *as_pack<1>(results[slot].sums);
            const float v0 = sums.of[0];
            p2[10 * i0 + i1] = v0;
        }
    };
    typedef Finishing<true, 1, 2> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 3, phase 1: map []
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        updates opt.fc1.weight.step []
//   p1        reads opt.fc1.weight.betas.1 []
//   p2        reads opt.fc1.weight.lr []
//   p3        reads opt.fc1.weight.betas.0 []
//   p4        writes t8 []
//   p5        writes t9 []
//   p6        updates opt.fc1.bias.step []
//   p7        reads opt.fc1.bias.betas.1 []
//   p8        reads opt.fc1.bias.lr []
//   p9        reads opt.fc1.bias.betas.0 []
//   p10       writes t10 []
//   p11       writes t11 []
//   p12       updates opt.fc2.weight.step []
//   p13       reads opt.fc2.weight.betas.1 []
//   p14       reads opt.fc2.weight.lr []
//   p15       reads opt.fc2.weight.betas.0 []
//   p16       writes t12 []
//   p17       writes t13 []
//   p18       updates opt.fc2.bias.step []
//   p19       reads opt.fc2.bias.betas.1 []
//   p20       reads opt.fc2.bias.lr []
//   p21       reads opt.fc2.bias.betas.0 []
//   p22       writes t14 []
//   p23       writes t15 []
KERNEL(kernel3)(const u64* __restrict__ frame, const Places<24> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    if (a_guard_failed(frame)) return;
    float* __restrict__ p0 = operand<float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    float* __restrict__ p4 = operand<float>(frame, places.of[4]);
    float* __restrict__ p5 = operand<float>(frame, places.of[5]);
    float* __restrict__ p6 = operand<float>(frame, places.of[6]);
    const float* __restrict__ p7 = operand<const float>(frame, places.of[7]);
    const float* __restrict__ p8 = operand<const float>(frame, places.of[8]);
    const float* __restrict__ p9 = operand<const float>(frame, places.of[9]);
    float* __restrict__ p10 = operand<float>(frame, places.of[10]);
    float* __restrict__ p11 = operand<float>(frame, places.of[11]);
    float* __restrict__ p12 = operand<float>(frame, places.of[12]);
    const float* __restrict__ p13 = operand<const float>(frame, places.of[13]);
    const float* __restrict__ p14 = operand<const float>(frame, places.of[14]);
    const float* __restrict__ p15 = operand<const float>(frame, places.of[15]);
    float* __restrict__ p16 = operand<float>(frame, places.of[16]);
    float* __restrict__ p17 = operand<float>(frame, places.of[17]);
    float* __restrict__ p18 = operand<float>(frame, places.of[18]);
    const float* __restrict__ p19 = operand<const float>(frame, places.of[19]);
    const float* __restrict__ p20 = operand<const float>(frame, places.of[20]);
    const float* __restrict__ p21 = operand<const float>(frame, places.of[21]);
    float* __restrict__ p22 = operand<float>(frame, places.of[22]);
    float* __restrict__ p23 = operand<float>(frame, places.of[23]);
    const Index row = Index(blockIdx.x) * THREADS + threadIdx.x;
    if (row >= 1) return;
    const float v0 = read(&p0[0]);
    const float v1 = 1.0f;
    const float v2 = v0 + v1;
    const float v3 = read(&p1[0]);
    const float v4 = v3 - v1;
    const float v5 = log1pf(v4);
    const float v6 = v2 * v5;
    const float v7 = expm1f(v6);
    const float v8 = -v7;
    const float v9 = sqrtf(v8);
    const float v10 = v1 / v9;
    const float v11 = read(&p2[0]);
    const float v12 = read(&p3[0]);
    const float v13 = v12 - v1;
    const float v14 = log1pf(v13);
    const float v15 = v2 * v14;
    const float v16 = expm1f(v15);
    const float v17 = -v16;
    const float v18 = v11 / v17;
    const float v19 = read(&p6[0]);
    const float v20 = 1.0f;
    const float v21 = v19 + v20;
    const float v22 = read(&p7[0]);
    const float v23 = v22 - v20;
    const float v24 = log1pf(v23);
    const float v25 = v21 * v24;
    const float v26 = expm1f(v25);
    const float v27 = -v26;
    const float v28 = sqrtf(v27);
    const float v29 = v20 / v28;
    const float v30 = read(&p8[0]);
    const float v31 = read(&p9[0]);
    const float v32 = v31 - v20;
    const float v33 = log1pf(v32);
    const float v34 = v21 * v33;
    const float v35 = expm1f(v34);
    const float v36 = -v35;
    const float v37 = v30 / v36;
    const float v38 = read(&p12[0]);
    const float v39 = 1.0f;
    const float v40 = v38 + v39;
    const float v41 = read(&p13[0]);
    const float v42 = v41 - v39;
    const float v43 = log1pf(v42);
    const float v44 = v40 * v43;
    const float v45 = expm1f(v44);
    const float v46 = -v45;
    const float v47 = sqrtf(v46);
    const float v48 = v39 / v47;
    const float v49 = read(&p14[0]);
    const float v50 = read(&p15[0]);
    const float v51 = v50 - v39;
    const float v52 = log1pf(v51);
    const float v53 = v40 * v52;
    const float v54 = expm1f(v53);
    const float v55 = -v54;
    const float v56 = v49 / v55;
    const float v57 = read(&p18[0]);
    const float v58 = 1.0f;
    const float v59 = v57 + v58;
    const float v60 = read(&p19[0]);
    const float v61 = v60 - v58;
    const float v62 = log1pf(v61);
    const float v63 = v59 * v62;
    const float v64 = expm1f(v63);
    const float v65 = -v64;
    const float v66 = sqrtf(v65);
    const float v67 = v58 / v66;
    const float v68 = read(&p20[0]);
    const float v69 = read(&p21[0]);
    const float v70 = v69 - v58;
    const float v71 = log1pf(v70);
    const float v72 = v59 * v71;
    const float v73 = expm1f(v72);
    const float v74 = -v73;
    const float v75 = v68 / v74;
    p0[0] = v2;
    p4[0] = v10;
    p5[0] = v18;
    p6[0] = v21;
    p10[0] = v29;
    p11[0] = v37;
    p12[0] = v40;
    p16[0] = v48;
    p17[0] = v56;
    p18[0] = v59;
    p22[0] = v67;
    p23[0] = v75;
}

// kernel 4, phase 2: reduce [B, 10] over [10]
//   line 13   let logits = self.fc2(h);
//   line 14   let loss = cross_entropy(logits, y);
//   d0        B <= 32
//   p0        reads t1 [B, 10]
//   p1        reads self.fc2.bias [10]
//   p2        reads t4 [B] u32
//   p3        reads t6 [1]
//   p4        writes t2 [B, 1]
//   p5        writes t3 [B, 10]
KERNEL(kernel4)(const u64* __restrict__ frame, const Places<6> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const u32* __restrict__ p2 = operand<const u32>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    float* __restrict__ p4 = operand<float>(frame, places.of[4]);
    float* __restrict__ p5 = operand<float>(frame, places.of[5]);
    const Index rows = d0, first_row = Index(blockIdx.x) * 8;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 1 % 16, team = threadIdx.x / 16 % 8;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row;
    const Index i0 = row;
    Pack<float, 1> in0[1];
    Pack<float, 1> in1[1];
    UNROLL for (int slot = 0; slot < 1; slot++) {
        const Index position = member + slot * 16;
        if (is_live && position < 10) {
            const Index i1 = position;
            in0[slot] = load_pack<1>(&p0[10 * i0 + i1], 1);
            in1[slot] = load_pack<1>(&p1[i1], 1);
        }
    }
    float sums3[] = {__uint_as_float(0xff800000u)};
    float sums18[] = {0.0f};
    UNROLL for (int slot = 0; slot < 1; slot++) {
        const Index position = member + slot * 16;
        if (is_live && position < 10) {
            const Index i1 = position;
            const float v0 = in0[slot].of[0];
            const float v1 = in1[slot].of[0];
            const float v2 = v0 + v1;
            const u32 v8 = read(&p2[i0]);
            const u32 v9 = i1;
            const bool v10 = v8 == v9;
            const float v15 = read(&p3[0]);
            const float v12 = 0.0f;
            const float v16 = v10 ? v15 : v12;
            const float v17 = -v16;
            sums3[0] = maximum(sums3[0], v2);
            sums18[0] = sums18[0] + v17;
        }
    }
    UNROLL for (float& sum : sums3) sum = team_reduce<16, 1>(sum, nullptr, [](float a, float b) { return maximum(a, b); });
    UNROLL for (float& sum : sums18) sum = team_reduce<16, 1>(sum, nullptr, [](float a, float b) { return a + b; });
    float sums6[] = {0.0f};
    UNROLL for (int slot = 0; slot < 1; slot++) {
        const Index position = member + slot * 16;
        if (is_live && position < 10) {
            const Index i1 = position;
            const float v0 = in0[slot].of[0];
            const float v1 = in1[slot].of[0];
            const float v2 = v0 + v1;
            const float v3 = sums3[0];
            const float v4 = v2 - v3;
            const float v5 = expf(v4);
            sums6[0] = sums6[0] + v5;
        }
    }
    UNROLL for (float& sum : sums6) sum = team_reduce<16, 1>(sum, nullptr, [](float a, float b) { return a + b; });
    float sums14[] = {0.0f};
    UNROLL for (int slot = 0; slot < 1; slot++) {
        const Index position = member + slot * 16;
        if (is_live && position < 10) {
            const Index i1 = position;
            const float v0 = in0[slot].of[0];
            const float v1 = in1[slot].of[0];
            const u32 v8 = read(&p2[i0]);
            const u32 v9 = i1;
            const bool v10 = v8 == v9;
            const float v2 = v0 + v1;
            const float v3 = sums3[0];
            const float v4 = v2 - v3;
            const float v6 = sums6[0];
            const float v7 = logf(v6);
            const float v11 = v4 - v7;
            const float v12 = 0.0f;
            const float v13 = v10 ? v11 : v12;
            const float v15 = read(&p3[0]);
            const float v16 = v10 ? v15 : v12;
            const float v18 = sums18[0];
            const float v19 = v18 / v6;
            const float v5 = expf(v4);
            const float v20 = v19 * v5;
            const float v21 = v16 + v20;
            sums14[0] = sums14[0] + v13;
            p5[10 * i0 + i1] = v21;
        }
    }
    UNROLL for (float& sum : sums14) sum = team_reduce<16, 1>(sum, nullptr, [](float a, float b) { return a + b; });
    if (is_live && member == 0) {
        const float v14 = sums14[0];
        p4[i0] = v14;
    }
}

// kernel 5, phase 3: reduce [B] over [B]
//   line 14   let loss = cross_entropy(logits, y);
//   d0        B <= 32
//   p0        reads t2 [B, 1]
//   p1        reads t5 [1] u32
//   p2        writes result []
KERNEL(kernel5)(const u64* __restrict__ frame, const Places<3> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const u32* __restrict__ p1 = operand<const u32>(frame, places.of[1]);
    float* __restrict__ p2 = operand<float>(frame, places.of[2]);
    const Index rows = 1, first_row = Index(blockIdx.x) * 4;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 1 % 32, team = threadIdx.x / 32 % 4;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row;
    float sums2[] = {0.0f};
    for (Index position = member; is_live && position < d0; position += 32) {
        const Index i0 = position;
        const float v0 = read(&p0[i0]);
        const float v1 = -v0;
        sums2[0] = sums2[0] + v1;
    }
    UNROLL for (float& sum : sums2) sum = team_reduce<32, 1>(sum, nullptr, [](float a, float b) { return a + b; });
    if (is_live && member == 0) {
        const float v2 = sums2[0];
        const u32 v3 = read(&p1[0]);
        const float v4 = float(v3);
        const float v5 = v2 / v4;
        p2[0] = v5;
    }
}

// kernel 6, phase 3: reduce [B, 10] over [B]
//   line 13   let logits = self.fc2(h);
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        reads t3 [B, 10]
//   p1        reads opt.fc2.bias.maximize [] u32
//   p2        reads opt.fc2.bias.weight_decay []
//   p3        updates self.fc2.bias [10]
//   p4        reads opt.fc2.bias.betas.0 []
//   p5        updates opt.fc2.bias.exp_avg [10]
//   p6        reads opt.fc2.bias.betas.1 []
//   p7        updates opt.fc2.bias.exp_avg_sq [10]
//   p8        reads opt.fc2.bias.lr []
//   p9        reads t15 []
//   p10       reads t14 []
//   p11       reads opt.fc2.bias.eps []
KERNEL(kernel6)(const u64* __restrict__ frame, const Places<12> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    if (a_guard_failed(frame)) return;
    __shared__ __align__(128) u8 shared[512];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const u32* __restrict__ p1 = operand<const u32>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const float* __restrict__ p4 = operand<const float>(frame, places.of[4]);
    float* __restrict__ p5 = operand<float>(frame, places.of[5]);
    const float* __restrict__ p6 = operand<const float>(frame, places.of[6]);
    float* __restrict__ p7 = operand<float>(frame, places.of[7]);
    const float* __restrict__ p8 = operand<const float>(frame, places.of[8]);
    const float* __restrict__ p9 = operand<const float>(frame, places.of[9]);
    const float* __restrict__ p10 = operand<const float>(frame, places.of[10]);
    const float* __restrict__ p11 = operand<const float>(frame, places.of[11]);
    const Index rows = 10, first_row = Index(blockIdx.x) * 32;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 32 % 4, team = threadIdx.x / 1 % 32;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row;
    const Index i1 = row;
    float sums1[] = {0.0f};
    for (Index position = member; is_live && position < d0; position += 4) {
        const Index i0 = position;
        const float v0 = read(&p0[10 * i0 + i1]);
        sums1[0] = sums1[0] + v0;
    }
    UNROLL for (float& sum : sums1) sum = team_reduce<4, 32>(sum, shared, [](float a, float b) { return a + b; });
    __syncthreads();
    if (is_live && member == 0) {
        const float v5 = 1.0f;
        const float v16 = read(&p4[0]);
        const float v17 = v5 - v16;
        const float v18 = 0.5f;
        const bool v19 = v17 < v18;
        const float v20 = read(&p5[i1]);
        const float v1 = sums1[0];
        const u32 v2 = read(&p1[0]);
        const bool v3 = bool(v2);
        const float v4 = -1.0f;
        const float v6 = v3 ? v4 : v5;
        const float v7 = v1 * v6;
        const float v8 = read(&p2[0]);
        const float v9 = 0.0f;
        const bool v10 = v8 == v9;
        const float v11 = 0.0f;
        const float v12 = read(&p3[i1]);
        const float v13 = v8 * v12;
        const float v14 = v10 ? v11 : v13;
        const float v15 = v7 + v14;
        const float v21 = v19 ? v20 : v15;
        const float v22 = v17 - v5;
        const float v23 = v19 ? v17 : v22;
        const float v24 = v15 - v20;
        const float v25 = v23 * v24;
        const float v26 = v21 + v25;
        const float v27 = read(&p6[0]);
        const float v28 = read(&p7[i1]);
        const float v29 = v27 * v28;
        const float v30 = v5 - v27;
        const float v31 = v30 * v15;
        const float v32 = v31 * v15;
        const float v33 = v29 + v32;
        const float v34 = read(&p8[0]);
        const bool v35 = v34 == v9;
        const float v36 = read(&p9[0]);
        const float v37 = sqrtf(v33);
        const float v38 = read(&p10[0]);
        const float v39 = v37 * v38;
        const float v40 = read(&p11[0]);
        const float v41 = v39 + v40;
        const float v42 = v26 / v41;
        const float v43 = v36 * v42;
        const float v44 = v35 ? v11 : v43;
        const float v45 = v12 - v44;
        p5[i1] = v26;
        p7[i1] = v33;
        p3[i1] = v45;
    }
}

// kernel 7, phase 3: matmul [B, 32] over 10
//   line 12   let h = self.fc1(x).relu();
//   line 13   let logits = self.fc2(h);
//   d0        B <= 32
//   p0        reads t3 [B, 10]
//   p1        reads self.fc2.weight [10, 32]
//   p2        reads t0 [B, 32]
//   p3        writes t7 [B, 32]
KERNEL(kernel7)(const u64* __restrict__ frame, const Places<4> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const Index rows = d0, columns = 32, each = quotient(d0 + 31, 32);
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, 10};
    const auto lhs = read_as<Reading<true, 2, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (10), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    });
    const auto rhs = read_as<Reading<false, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (32), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        Pack<float, 1> in1[SLOTS];
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            in1[slot] = load_pack<1>(&p2[32 * i0 + i1], 1);
        }
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            const auto sums = *as_pack<1>(results[slot].sums);
            const float v1 = in1[slot].of[0];
            const float v2 = 0.0f;
            const bool v3 = v1 <= v2;
            const float v0 = sums.of[0];
            const float v4 = v3 ? v2 : v0;
            p3[32 * i0 + i1] = v4;
        }
    };
    typedef Finishing<true, 1, 8> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 8, phase 4: matmul [10, 32] over B
//   line 13   let logits = self.fc2(h);
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        reads t3 [B, 10]
//   p1        reads t0 [B, 32]
//   p2        reads opt.fc2.weight.maximize [] u32
//   p3        reads opt.fc2.weight.weight_decay []
//   p4        updates self.fc2.weight [10, 32]
//   p5        reads opt.fc2.weight.betas.0 []
//   p6        updates opt.fc2.weight.exp_avg [10, 32]
//   p7        reads opt.fc2.weight.betas.1 []
//   p8        updates opt.fc2.weight.exp_avg_sq [10, 32]
//   p9        reads opt.fc2.weight.lr []
//   p10       reads t13 []
//   p11       reads t12 []
//   p12       reads opt.fc2.weight.eps []
KERNEL(kernel8)(const u64* __restrict__ frame, const Places<13> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    if (a_guard_failed(frame)) return;
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const u32* __restrict__ p2 = operand<const u32>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    float* __restrict__ p4 = operand<float>(frame, places.of[4]);
    const float* __restrict__ p5 = operand<const float>(frame, places.of[5]);
    float* __restrict__ p6 = operand<float>(frame, places.of[6]);
    const float* __restrict__ p7 = operand<const float>(frame, places.of[7]);
    float* __restrict__ p8 = operand<float>(frame, places.of[8]);
    const float* __restrict__ p9 = operand<const float>(frame, places.of[9]);
    const float* __restrict__ p10 = operand<const float>(frame, places.of[10]);
    const float* __restrict__ p11 = operand<const float>(frame, places.of[11]);
    const float* __restrict__ p12 = operand<const float>(frame, places.of[12]);
    const Index rows = 10, columns = 32, each = 1;
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, d0};
    const auto lhs = read_as<Reading<false, 2, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (10), 0, 0};
    });
    const auto rhs = read_as<Reading<false, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (32), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        Pack<float, 1> in11[SLOTS];
        Pack<float, 1> in19[SLOTS];
        Pack<float, 1> in27[SLOTS];
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            in11[slot] = load_pack<1>(&p4[32 * i0 + i1], 1);
            in19[slot] = load_pack<1>(&p6[32 * i0 + i1], 1);
            in27[slot] = load_pack<1>(&p8[32 * i0 + i1], 1);
        }
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            const auto sums = *as_pack<1>(results[slot].sums);
            const float v11 = in11[slot].of[0];
            const float v19 = in19[slot].of[0];
            const float v27 = in27[slot].of[0];
            const float v4 = 1.0f;
            const float v15 = read(&p5[0]);
            const float v16 = v4 - v15;
            const float v17 = 0.5f;
            const bool v18 = v16 < v17;
            const float v0 = sums.of[0];
            const u32 v1 = read(&p2[0]);
            const bool v2 = bool(v1);
            const float v3 = -1.0f;
            const float v5 = v2 ? v3 : v4;
            const float v6 = v0 * v5;
            const float v7 = read(&p3[0]);
            const float v8 = 0.0f;
            const bool v9 = v7 == v8;
            const float v10 = 0.0f;
            const float v12 = v7 * v11;
            const float v13 = v9 ? v10 : v12;
            const float v14 = v6 + v13;
            const float v20 = v18 ? v19 : v14;
            const float v21 = v16 - v4;
            const float v22 = v18 ? v16 : v21;
            const float v23 = v14 - v19;
            const float v24 = v22 * v23;
            const float v25 = v20 + v24;
            const float v26 = read(&p7[0]);
            const float v28 = v26 * v27;
            const float v29 = v4 - v26;
            const float v30 = v29 * v14;
            const float v31 = v30 * v14;
            const float v32 = v28 + v31;
            const float v33 = read(&p9[0]);
            const bool v34 = v33 == v8;
            const float v35 = read(&p10[0]);
            const float v36 = sqrtf(v32);
            const float v37 = read(&p11[0]);
            const float v38 = v36 * v37;
            const float v39 = read(&p12[0]);
            const float v40 = v38 + v39;
            const float v41 = v25 / v40;
            const float v42 = v35 * v41;
            const float v43 = v34 ? v10 : v42;
            const float v44 = v11 - v43;
            p6[32 * i0 + i1] = v25;
            p8[32 * i0 + i1] = v32;
            p4[32 * i0 + i1] = v44;
        }
    };
    typedef Finishing<true, 1, 2> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}

// kernel 9, phase 4: reduce [B, 32] over [B]
//   line 12   let h = self.fc1(x).relu();
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        reads t7 [B, 32]
//   p1        reads opt.fc1.bias.maximize [] u32
//   p2        reads opt.fc1.bias.weight_decay []
//   p3        updates self.fc1.bias [32]
//   p4        reads opt.fc1.bias.betas.0 []
//   p5        updates opt.fc1.bias.exp_avg [32]
//   p6        reads opt.fc1.bias.betas.1 []
//   p7        updates opt.fc1.bias.exp_avg_sq [32]
//   p8        reads opt.fc1.bias.lr []
//   p9        reads t11 []
//   p10       reads t10 []
//   p11       reads opt.fc1.bias.eps []
KERNEL(kernel9)(const u64* __restrict__ frame, const Places<12> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    if (a_guard_failed(frame)) return;
    __shared__ __align__(128) u8 shared[512];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const u32* __restrict__ p1 = operand<const u32>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const float* __restrict__ p4 = operand<const float>(frame, places.of[4]);
    float* __restrict__ p5 = operand<float>(frame, places.of[5]);
    const float* __restrict__ p6 = operand<const float>(frame, places.of[6]);
    float* __restrict__ p7 = operand<float>(frame, places.of[7]);
    const float* __restrict__ p8 = operand<const float>(frame, places.of[8]);
    const float* __restrict__ p9 = operand<const float>(frame, places.of[9]);
    const float* __restrict__ p10 = operand<const float>(frame, places.of[10]);
    const float* __restrict__ p11 = operand<const float>(frame, places.of[11]);
    const Index rows = 32, first_row = Index(blockIdx.x) * 32;
    if (first_row >= rows) return;
    const int member = threadIdx.x / 32 % 4, team = threadIdx.x / 1 % 32;
    // A team beyond the last row stays for the block's barriers, and stores nothing.
    const bool is_live = first_row + team < rows;
    const Index row = is_live ? first_row + team : first_row;
    const Index i1 = row;
    float sums1[] = {0.0f};
    for (Index position = member; is_live && position < d0; position += 4) {
        const Index i0 = position;
        const float v0 = read(&p0[32 * i0 + i1]);
        sums1[0] = sums1[0] + v0;
    }
    UNROLL for (float& sum : sums1) sum = team_reduce<4, 32>(sum, shared, [](float a, float b) { return a + b; });
    __syncthreads();
    if (is_live && member == 0) {
        const float v5 = 1.0f;
        const float v16 = read(&p4[0]);
        const float v17 = v5 - v16;
        const float v18 = 0.5f;
        const bool v19 = v17 < v18;
        const float v20 = read(&p5[i1]);
        const float v1 = sums1[0];
        const u32 v2 = read(&p1[0]);
        const bool v3 = bool(v2);
        const float v4 = -1.0f;
        const float v6 = v3 ? v4 : v5;
        const float v7 = v1 * v6;
        const float v8 = read(&p2[0]);
        const float v9 = 0.0f;
        const bool v10 = v8 == v9;
        const float v11 = 0.0f;
        const float v12 = read(&p3[i1]);
        const float v13 = v8 * v12;
        const float v14 = v10 ? v11 : v13;
        const float v15 = v7 + v14;
        const float v21 = v19 ? v20 : v15;
        const float v22 = v17 - v5;
        const float v23 = v19 ? v17 : v22;
        const float v24 = v15 - v20;
        const float v25 = v23 * v24;
        const float v26 = v21 + v25;
        const float v27 = read(&p6[0]);
        const float v28 = read(&p7[i1]);
        const float v29 = v27 * v28;
        const float v30 = v5 - v27;
        const float v31 = v30 * v15;
        const float v32 = v31 * v15;
        const float v33 = v29 + v32;
        const float v34 = read(&p8[0]);
        const bool v35 = v34 == v9;
        const float v36 = read(&p9[0]);
        const float v37 = sqrtf(v33);
        const float v38 = read(&p10[0]);
        const float v39 = v37 * v38;
        const float v40 = read(&p11[0]);
        const float v41 = v39 + v40;
        const float v42 = v26 / v41;
        const float v43 = v36 * v42;
        const float v44 = v35 ? v11 : v43;
        const float v45 = v12 - v44;
        p5[i1] = v26;
        p7[i1] = v33;
        p3[i1] = v45;
    }
}

// kernel 10, phase 4: matmul [32, 64] over B
//   line 12   let h = self.fc1(x).relu();
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        reads t7 [B, 32]
//   p1        reads x [B, 64]
//   p2        reads opt.fc1.weight.maximize [] u32
//   p3        reads opt.fc1.weight.weight_decay []
//   p4        updates self.fc1.weight [32, 64]
//   p5        reads opt.fc1.weight.betas.0 []
//   p6        updates opt.fc1.weight.exp_avg [32, 64]
//   p7        reads opt.fc1.weight.betas.1 []
//   p8        updates opt.fc1.weight.exp_avg_sq [32, 64]
//   p9        reads opt.fc1.weight.lr []
//   p10       reads t9 []
//   p11       reads t8 []
//   p12       reads opt.fc1.weight.eps []
KERNEL(kernel10)(const u64* __restrict__ frame, const Places<13> places) {
    using namespace narrow;
    READABLE(frame, 8 * FRAME_SLOTS);
    if (a_guard_failed(frame)) return;
    __shared__ __align__(128) u8 shared[12288];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[8];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const u32* __restrict__ p2 = operand<const u32>(frame, places.of[2]);
    const float* __restrict__ p3 = operand<const float>(frame, places.of[3]);
    float* __restrict__ p4 = operand<float>(frame, places.of[4]);
    const float* __restrict__ p5 = operand<const float>(frame, places.of[5]);
    float* __restrict__ p6 = operand<float>(frame, places.of[6]);
    const float* __restrict__ p7 = operand<const float>(frame, places.of[7]);
    float* __restrict__ p8 = operand<float>(frame, places.of[8]);
    const float* __restrict__ p9 = operand<const float>(frame, places.of[9]);
    const float* __restrict__ p10 = operand<const float>(frame, places.of[10]);
    const float* __restrict__ p11 = operand<const float>(frame, places.of[11]);
    const float* __restrict__ p12 = operand<const float>(frame, places.of[12]);
    const Index rows = 32, columns = 64, each = 2;
    const Index batch = quotient(blockIdx.x, each), block = remainder(blockIdx.x, each);
    if (batch >= 1) return;
    const Extent<Index> terms = {0, d0};
    const auto lhs = read_as<Reading<false, 4, false, false>>(p0 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (32), 0, 0};
    });
    const auto rhs = read_as<Reading<false, 4, false, false>>(p1 + (0), Index(1), Index(1), [=](Index at) -> Coordinates<Index> {
        return {at * (1), 0, 0};
    }, [=](Index at) -> Coordinates<Index> {
        return {at * (64), 0, 0};
    });
    const auto epilogue = [=](const auto& results) {
        constexpr int SLOTS = sizeof(results) / sizeof(results[0]);
        if (!results[0].is_live) return;
        const Index i0 = results[0].row, i1 = results[0].column;
        Pack<float, 1> in11[SLOTS];
        Pack<float, 1> in19[SLOTS];
        Pack<float, 1> in27[SLOTS];
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            in11[slot] = load_pack<1>(&p4[64 * i0 + i1], 1);
            in19[slot] = load_pack<1>(&p6[64 * i0 + i1], 1);
            in27[slot] = load_pack<1>(&p8[64 * i0 + i1], 1);
        }
        UNROLL for (int slot = 0; slot < SLOTS; slot++) {
            if (!results[slot].is_live) break;
            const Index i0 = results[slot].row, i1 = results[slot].column;
            const auto sums = *as_pack<1>(results[slot].sums);
            const float v11 = in11[slot].of[0];
            const float v19 = in19[slot].of[0];
            const float v27 = in27[slot].of[0];
            const float v4 = 1.0f;
            const float v15 = read(&p5[0]);
            const float v16 = v4 - v15;
            const float v17 = 0.5f;
            const bool v18 = v16 < v17;
            const float v0 = sums.of[0];
            const u32 v1 = read(&p2[0]);
            const bool v2 = bool(v1);
            const float v3 = -1.0f;
            const float v5 = v2 ? v3 : v4;
            const float v6 = v0 * v5;
            const float v7 = read(&p3[0]);
            const float v8 = 0.0f;
            const bool v9 = v7 == v8;
            const float v10 = 0.0f;
            const float v12 = v7 * v11;
            const float v13 = v9 ? v10 : v12;
            const float v14 = v6 + v13;
            const float v20 = v18 ? v19 : v14;
            const float v21 = v16 - v4;
            const float v22 = v18 ? v16 : v21;
            const float v23 = v14 - v19;
            const float v24 = v22 * v23;
            const float v25 = v20 + v24;
            const float v26 = read(&p7[0]);
            const float v28 = v26 * v27;
            const float v29 = v4 - v26;
            const float v30 = v29 * v14;
            const float v31 = v30 * v14;
            const float v32 = v28 + v31;
            const float v33 = read(&p9[0]);
            const bool v34 = v33 == v8;
            const float v35 = read(&p10[0]);
            const float v36 = sqrtf(v32);
            const float v37 = read(&p11[0]);
            const float v38 = v36 * v37;
            const float v39 = read(&p12[0]);
            const float v40 = v38 + v39;
            const float v41 = v25 / v40;
            const float v42 = v35 * v41;
            const float v43 = v34 ? v10 : v42;
            const float v44 = v11 - v43;
            p6[64 * i0 + i1] = v25;
            p8[64 * i0 + i1] = v32;
            p4[64 * i0 + i1] = v44;
        }
    };
    typedef Finishing<true, 1, 2> Finish;
    multiply<32, 32, 16, 3, 2, Finish>(shared, block, rows, columns, terms, lhs, rhs, epilogue);
}
