// kernel 0, phase 0: matmul [B, 32] over 64
//   line 12   let h = self.fc1(x).relu();
//   d0        B <= 32
//   p0        reads x [B, 64]
//   p1        reads self.fc1.weight [32, 64]
//   p2        reads self.fc1.bias [32]
//   p3        writes t0 [B, 32]
static KERNEL_0: Kernel = Kernel { code: Dispatch::plain(launch0), numbers: &[] };
unsafe fn launch0(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: (d0) as usize,
            k: 64,
            n: 32,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(1024, 64), columns: Stride::new(16, 1) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(256, 16), columns: Stride::new(1024, 1) }),
            rhs_padded: true,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..64 }
        }, &EPILOGUE_0);
    }
}
mod routine0 { pub struct Routine0; }
use routine0::Routine0;
static EPILOGUE_0: Epilogue = Epilogue { code: Dispatch::of::<Routine0>(), footprint: |call, batch, rows, columns, queue| {
} };
impl Routine<Block> for Routine0 {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let call = &block.call;
            let d0 = call.dim(0);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            for i0 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v0 = block.load::<V>(i0, i1);
                    let v1 = load::<V, _>(element(p2, i1), count);
                    let v2 = V::add(v0, v1);
                    let v3 = math::relu(v2);
                    store(v3, element(p3, 32 * i0 + i1), count);
                });
            }
        }
    }
}

// kernel 1, phase 0: reduce [B] over [B]
//   line 14   let loss = cross_entropy(logits, y);
//   d0        B <= 32
//   p0        reads y [B] u32
//   p1        writes t4 [B] u32
//   p2        writes t5 [1] u32
//   p3        writes t6 [1]
//   p4        writes guard.0 [] u32
static KERNEL_1: Kernel = Kernel { code: Dispatch::of::<Routine1>(), numbers: &[] };
mod routine1 { pub struct Routine1; }
use routine1::Routine1;
impl Routine<Call> for Routine1 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<u32>(0);
            let p1 = call.operand::<u32>(1);
            let p2 = call.operand::<u32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<u32>(4);
            let Some(parts) = call.share(1, 37) else { return };
            let v1 = splat_u32::<V>(4294967295);
            let v4 = splat_u32::<V>(0);
            let v7 = splat_u32::<V>(10);
            let v11 = V::splat(1.0);
            for part in parts {
                for row in part {
                    let mut v6 = splat_u32::<V>(0);
                    let mut v10 = splat_u32::<V>(0);
                    sweep::<V, false>(0, d0, #[inline(always)] |i0, count| {
                        let v0 = load::<V, _>(element(p0, i0), count);
                        let v2 = v0.eq_u32(v1);
                        let v3 = V::not(v2);
                        let v5 = V::select(v3, v0, v4);
                        v6 = v6.max_u32(fill_rest(v5, count, splat_u32::<V>(0)));
                        let v9 = V::select(v3, splat_u32::<V>(1), V::splat(0.0));
                        v10 = v10.add_u32(fill_rest(v9, count, splat_u32::<V>(0)));
                        let v8 = V::select(v3, v0, v7);
                        store(v8, element(p1, i0), count);
                    });
                    v6 = fold(v6, #[inline(always)] |a: V, b: V| a.max_u32(b));
                    v10 = fold(v10, #[inline(always)] |a: V, b: V| a.add_u32(b));
                    let v12 = math::u32_to_f32(v10);
                    let v13 = V::div(v11, v12);
                    let v14 = math::neg(v13);
                    store(v10, p2, 1);
                    store(v14, p3, 1);
                    store(v6, p4, 1);
                }
            }
        }
    }
}

// kernel 2, phase 1: matmul [B, 10] over 32
//   line 13   let logits = self.fc2(h);
//   d0        B <= 32
//   p0        reads t0 [B, 32]
//   p1        reads self.fc2.weight [10, 32]
//   p2        writes t1 [B, 10]
static KERNEL_2: Kernel = Kernel { code: Dispatch::plain(launch2), numbers: &[] };
unsafe fn launch2(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: (d0) as usize,
            k: 32,
            n: 10,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(512, 32), columns: Stride::new(16, 1) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(256, 16), columns: Stride::new(16, 1) }),
            rhs_padded: true,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..32 }
        }, &EPILOGUE_2);
    }
}
mod routine2 { pub struct Routine2; }
use routine2::Routine2;
static EPILOGUE_2: Epilogue = Epilogue { code: Dispatch::of::<Routine2>(), footprint: |call, batch, rows, columns, queue| {
} };
impl Routine<Block> for Routine2 {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let call = &block.call;
            let d0 = call.dim(0);
            let p2 = call.operand::<f32>(2);
            for i0 in block.rows.clone() {
                sweep::<V, false>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v0 = block.load::<V>(i0, i1);
                    store(v0, element(p2, 10 * i0 + i1), count);
                });
            }
        }
    }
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
static KERNEL_3: Kernel = Kernel { code: Dispatch::of::<Routine3>(), numbers: &[] };
mod routine3 { pub struct Routine3; }
use routine3::Routine3;
impl Routine<Call> for Routine3 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<f32>(1);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let p6 = call.operand::<f32>(6);
            let p7 = call.operand::<f32>(7);
            let p8 = call.operand::<f32>(8);
            let p9 = call.operand::<f32>(9);
            let p10 = call.operand::<f32>(10);
            let p11 = call.operand::<f32>(11);
            let p12 = call.operand::<f32>(12);
            let p13 = call.operand::<f32>(13);
            let p14 = call.operand::<f32>(14);
            let p15 = call.operand::<f32>(15);
            let p16 = call.operand::<f32>(16);
            let p17 = call.operand::<f32>(17);
            let p18 = call.operand::<f32>(18);
            let p19 = call.operand::<f32>(19);
            let p20 = call.operand::<f32>(20);
            let p21 = call.operand::<f32>(21);
            let p22 = call.operand::<f32>(22);
            let p23 = call.operand::<f32>(23);
            let Some(parts) = call.share(1, 79) else { return };
            let v0 = broadcast::<V, _>(p0);
            let v1 = V::splat(1.0);
            let v2 = V::add(v0, v1);
            let v3 = broadcast::<V, _>(p1);
            let v4 = V::sub(v3, v1);
            let v5 = math::log1p(v4);
            let v6 = V::mul(v2, v5);
            let v7 = math::expm1(v6);
            let v8 = math::neg(v7);
            let v9 = V::sqrt(v8);
            let v10 = V::div(v1, v9);
            let v11 = broadcast::<V, _>(p2);
            let v12 = broadcast::<V, _>(p3);
            let v13 = V::sub(v12, v1);
            let v14 = math::log1p(v13);
            let v15 = V::mul(v2, v14);
            let v16 = math::expm1(v15);
            let v17 = math::neg(v16);
            let v18 = V::div(v11, v17);
            let v19 = broadcast::<V, _>(p6);
            let v20 = V::splat(1.0);
            let v21 = V::add(v19, v20);
            let v22 = broadcast::<V, _>(p7);
            let v23 = V::sub(v22, v20);
            let v24 = math::log1p(v23);
            let v25 = V::mul(v21, v24);
            let v26 = math::expm1(v25);
            let v27 = math::neg(v26);
            let v28 = V::sqrt(v27);
            let v29 = V::div(v20, v28);
            let v30 = broadcast::<V, _>(p8);
            let v31 = broadcast::<V, _>(p9);
            let v32 = V::sub(v31, v20);
            let v33 = math::log1p(v32);
            let v34 = V::mul(v21, v33);
            let v35 = math::expm1(v34);
            let v36 = math::neg(v35);
            let v37 = V::div(v30, v36);
            let v38 = broadcast::<V, _>(p12);
            let v39 = V::splat(1.0);
            let v40 = V::add(v38, v39);
            let v41 = broadcast::<V, _>(p13);
            let v42 = V::sub(v41, v39);
            let v43 = math::log1p(v42);
            let v44 = V::mul(v40, v43);
            let v45 = math::expm1(v44);
            let v46 = math::neg(v45);
            let v47 = V::sqrt(v46);
            let v48 = V::div(v39, v47);
            let v49 = broadcast::<V, _>(p14);
            let v50 = broadcast::<V, _>(p15);
            let v51 = V::sub(v50, v39);
            let v52 = math::log1p(v51);
            let v53 = V::mul(v40, v52);
            let v54 = math::expm1(v53);
            let v55 = math::neg(v54);
            let v56 = V::div(v49, v55);
            let v57 = broadcast::<V, _>(p18);
            let v58 = V::splat(1.0);
            let v59 = V::add(v57, v58);
            let v60 = broadcast::<V, _>(p19);
            let v61 = V::sub(v60, v58);
            let v62 = math::log1p(v61);
            let v63 = V::mul(v59, v62);
            let v64 = math::expm1(v63);
            let v65 = math::neg(v64);
            let v66 = V::sqrt(v65);
            let v67 = V::div(v58, v66);
            let v68 = broadcast::<V, _>(p20);
            let v69 = broadcast::<V, _>(p21);
            let v70 = V::sub(v69, v58);
            let v71 = math::log1p(v70);
            let v72 = V::mul(v59, v71);
            let v73 = math::expm1(v72);
            let v74 = math::neg(v73);
            let v75 = V::div(v68, v74);
            for part in parts {
                for row in part {
                    store(v2, p0, 1);
                    store(v10, p4, 1);
                    store(v18, p5, 1);
                    store(v21, p6, 1);
                    store(v29, p10, 1);
                    store(v37, p11, 1);
                    store(v40, p12, 1);
                    store(v48, p16, 1);
                    store(v56, p17, 1);
                    store(v59, p18, 1);
                    store(v67, p22, 1);
                    store(v75, p23, 1);
                }
            }
        }
    }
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
static KERNEL_4: Kernel = Kernel { code: Dispatch::of::<Routine4>(), numbers: &[] };
mod routine4 { pub struct Routine4; }
use routine4::Routine4;
impl Routine<Call> for Routine4 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<f32>(1);
            let p2 = call.operand::<u32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let Some(parts) = call.share(d0, 48) else { return };
            let v15 = broadcast::<V, _>(p3);
            let v12 = V::splat(0.0);
            for part in parts {
                for row in part {
                    let i0 = row;
                    let mut v3 = V::splat(f32::NEG_INFINITY);
                    let mut v18 = V::splat(0.0);
                    let v8 = broadcast::<V, _>(element(p2, i0));
                    sweep::<V, false>(0, 10, #[inline(always)] |i1, count| {
                        let v0 = load::<V, _>(element(p0, 10 * i0 + i1), count);
                        let v1 = load::<V, _>(element(p1, i1), count);
                        let v2 = V::add(v0, v1);
                        v3 = math::maximum(v3, fill_rest(v2, count, V::splat(f32::NEG_INFINITY)));
                        let v9 = progression::<V>(i1, 1);
                        let v10 = v8.eq_u32(v9);
                        let v16 = V::select(v10, v15, v12);
                        let v17 = math::neg(v16);
                        v18 = V::add(v18, fill_rest(v17, count, V::splat(0.0)));
                    });
                    v3 = fold(v3, #[inline(always)] |a: V, b: V| math::maximum(a, b));
                    v18 = fold(v18, #[inline(always)] |a: V, b: V| V::add(a, b));
                    let mut v6 = V::splat(0.0);
                    sweep::<V, false>(0, 10, #[inline(always)] |i1, count| {
                        let v0 = load::<V, _>(element(p0, 10 * i0 + i1), count);
                        let v1 = load::<V, _>(element(p1, i1), count);
                        let v2 = V::add(v0, v1);
                        let v4 = V::sub(v2, v3);
                        let v5 = math::exp(v4);
                        v6 = V::add(v6, fill_rest(v5, count, V::splat(0.0)));
                    });
                    v6 = fold(v6, #[inline(always)] |a: V, b: V| V::add(a, b));
                    let mut v14 = V::splat(0.0);
                    let v7 = math::log(v6);
                    let v19 = V::div(v18, v6);
                    sweep::<V, false>(0, 10, #[inline(always)] |i1, count| {
                        let v9 = progression::<V>(i1, 1);
                        let v10 = v8.eq_u32(v9);
                        let v0 = load::<V, _>(element(p0, 10 * i0 + i1), count);
                        let v1 = load::<V, _>(element(p1, i1), count);
                        let v2 = V::add(v0, v1);
                        let v4 = V::sub(v2, v3);
                        let v11 = V::sub(v4, v7);
                        let v13 = V::select(v10, v11, v12);
                        v14 = V::add(v14, fill_rest(v13, count, V::splat(0.0)));
                        let v16 = V::select(v10, v15, v12);
                        let v5 = math::exp(v4);
                        let v20 = V::mul(v19, v5);
                        let v21 = V::add(v16, v20);
                        store(v21, element(p5, 10 * i0 + i1), count);
                    });
                    v14 = fold(v14, #[inline(always)] |a: V, b: V| V::add(a, b));
                    store(v14, element(p4, i0), 1);
                }
            }
        }
    }
}

// kernel 5, phase 3: reduce [B] over [B]
//   line 14   let loss = cross_entropy(logits, y);
//   d0        B <= 32
//   p0        reads t2 [B, 1]
//   p1        reads t5 [1] u32
//   p2        writes result []
static KERNEL_5: Kernel = Kernel { code: Dispatch::of::<Routine5>(), numbers: &[] };
mod routine5 { pub struct Routine5; }
use routine5::Routine5;
impl Routine<Call> for Routine5 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<u32>(1);
            let p2 = call.operand::<f32>(2);
            let Some(parts) = call.share(1, 64) else { return };
            let v3 = broadcast::<V, _>(p1);
            let v4 = math::u32_to_f32(v3);
            for part in parts {
                for row in part {
                    let mut v2 = V::splat(0.0);
                    sweep::<V, false>(0, d0, #[inline(always)] |i0, count| {
                        let v0 = load::<V, _>(element(p0, i0), count);
                        let v1 = math::neg(v0);
                        v2 = V::add(v2, fill_rest(v1, count, V::splat(0.0)));
                    });
                    v2 = fold(v2, #[inline(always)] |a: V, b: V| V::add(a, b));
                    let v5 = V::div(v2, v4);
                    store(v5, p2, 1);
                }
            }
        }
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
static KERNEL_6: Kernel = Kernel { code: Dispatch::of::<Routine6>(), numbers: &[] };
mod routine6 { pub struct Routine6; }
use routine6::Routine6;
impl Routine<Call> for Routine6 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<u32>(1);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let p6 = call.operand::<f32>(6);
            let p7 = call.operand::<f32>(7);
            let p8 = call.operand::<f32>(8);
            let p9 = call.operand::<f32>(9);
            let p10 = call.operand::<f32>(10);
            let p11 = call.operand::<f32>(11);
            let Some(parts) = call.share(1, 1) else { return };
            let v5 = V::splat(1.0);
            let v16 = broadcast::<V, _>(p4);
            let v17 = V::sub(v5, v16);
            let v18 = V::splat(0.5);
            let v19 = V::lt(v17, v18);
            let v2 = broadcast::<V, _>(p1);
            let v3 = V::not(V::eq_u32(v2, V::splat(0.0)));
            let v4 = V::splat(-1.0);
            let v6 = V::select(v3, v4, v5);
            let v8 = broadcast::<V, _>(p2);
            let v9 = V::splat(0.0);
            let v10 = V::eq(v8, v9);
            let v11 = V::splat(0.0);
            let v22 = V::sub(v17, v5);
            let v23 = V::select(v19, v17, v22);
            let v27 = broadcast::<V, _>(p6);
            let v30 = V::sub(v5, v27);
            let v34 = broadcast::<V, _>(p8);
            let v35 = V::eq(v34, v9);
            let v36 = broadcast::<V, _>(p9);
            let v38 = broadcast::<V, _>(p10);
            let v40 = broadcast::<V, _>(p11);
            for part in parts {
                for (row, start, end) in spans(part, 10) {
                    sweep::<V, false>(start, end, #[inline(always)] |i1, count| {
                        let mut v1 = V::splat(0.0);
                        for i0 in 0isize..d0 {
                            let v0 = load::<V, _>(element(p0, 10 * i0 + i1), count);
                            v1 = V::add(v1, v0);
                        }
                        let v20 = load::<V, _>(element(p5, i1), count);
                        let v7 = V::mul(v1, v6);
                        let v12 = load::<V, _>(element(p3, i1), count);
                        let v13 = V::mul(v8, v12);
                        let v14 = V::select(v10, v11, v13);
                        let v15 = V::add(v7, v14);
                        let v21 = V::select(v19, v20, v15);
                        let v24 = V::sub(v15, v20);
                        let v25 = V::mul(v23, v24);
                        let v26 = V::add(v21, v25);
                        let v28 = load::<V, _>(element(p7, i1), count);
                        let v29 = V::mul(v27, v28);
                        let v31 = V::mul(v30, v15);
                        let v32 = V::mul(v31, v15);
                        let v33 = V::add(v29, v32);
                        let v37 = V::sqrt(v33);
                        let v39 = V::mul(v37, v38);
                        let v41 = V::add(v39, v40);
                        let v42 = V::div(v26, v41);
                        let v43 = V::mul(v36, v42);
                        let v44 = V::select(v35, v11, v43);
                        let v45 = V::sub(v12, v44);
                        store(v26, element(p5, i1), count);
                        store(v33, element(p7, i1), count);
                        store(v45, element(p3, i1), count);
                    });
                }
            }
        }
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
static KERNEL_7: Kernel = Kernel { code: Dispatch::plain(launch7), numbers: &[] };
unsafe fn launch7(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: (d0) as usize,
            k: 10,
            n: 32,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(160, 10), columns: Stride::new(16, 1) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(16, 1), columns: Stride::new(256, 16) }),
            rhs_padded: false,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..10 }
        }, &EPILOGUE_7);
    }
}
mod routine7 { pub struct Routine7; }
use routine7::Routine7;
static EPILOGUE_7: Epilogue = Epilogue { code: Dispatch::of::<Routine7>(), footprint: |call, batch, rows, columns, queue| {
} };
impl Routine<Block> for Routine7 {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let call = &block.call;
            let d0 = call.dim(0);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let v2 = V::splat(0.0);
            for i0 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v1 = load::<V, _>(element(p2, 32 * i0 + i1), count);
                    let v3 = V::le(v1, v2);
                    let v0 = block.load::<V>(i0, i1);
                    let v4 = V::select(v3, v2, v0);
                    store(v4, element(p3, 32 * i0 + i1), count);
                });
            }
        }
    }
}

// kernel 8, phase 4: matmul [32, 10] over B
//   line 13   let logits = self.fc2(h);
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        reads t0 [B, 32]
//   p1        reads t3 [B, 10]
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
static KERNEL_8: Kernel = Kernel { code: Dispatch::plain(launch8), numbers: &[] };
unsafe fn launch8(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: 32,
            k: (d0) as usize,
            n: 10,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(16, 1), columns: Stride::new(512, 32) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(160, 10), columns: Stride::new(16, 1) }),
            rhs_padded: false,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            let d0 = call.dim(0);
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..d0 }
        }, &EPILOGUE_8);
    }
}
mod routine8 { pub struct Routine8; }
use routine8::Routine8;
static EPILOGUE_8: Epilogue = Epilogue { code: Dispatch::of::<Routine8>(), footprint: |call, batch, rows, columns, queue| {
} };
impl Routine<Block> for Routine8 {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let call = &block.call;
            let p2 = call.operand::<u32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let p6 = call.operand::<f32>(6);
            let p7 = call.operand::<f32>(7);
            let p8 = call.operand::<f32>(8);
            let p9 = call.operand::<f32>(9);
            let p10 = call.operand::<f32>(10);
            let p11 = call.operand::<f32>(11);
            let p12 = call.operand::<f32>(12);
            let v4 = V::splat(1.0);
            let v15 = broadcast::<V, _>(p5);
            let v16 = V::sub(v4, v15);
            let v17 = V::splat(0.5);
            let v18 = V::lt(v16, v17);
            let v1 = broadcast::<V, _>(p2);
            let v2 = V::not(V::eq_u32(v1, V::splat(0.0)));
            let v3 = V::splat(-1.0);
            let v5 = V::select(v2, v3, v4);
            let v7 = broadcast::<V, _>(p3);
            let v8 = V::splat(0.0);
            let v9 = V::eq(v7, v8);
            let v10 = V::splat(0.0);
            let v21 = V::sub(v16, v4);
            let v22 = V::select(v18, v16, v21);
            let v26 = broadcast::<V, _>(p7);
            let v29 = V::sub(v4, v26);
            let v33 = broadcast::<V, _>(p9);
            let v34 = V::eq(v33, v8);
            let v35 = broadcast::<V, _>(p10);
            let v37 = broadcast::<V, _>(p11);
            let v39 = broadcast::<V, _>(p12);
            for i0 in block.rows.clone() {
                sweep::<V, false>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v19 = load::<V, _>(element(p6, 16 * i0 + i1), count);
                    let v0 = block.load::<V>(i0, i1);
                    let v6 = V::mul(v0, v5);
                    let v11 = load::<V, _>(element(p4, 16 * i0 + i1), count);
                    let v12 = V::mul(v7, v11);
                    let v13 = V::select(v9, v10, v12);
                    let v14 = V::add(v6, v13);
                    let v20 = V::select(v18, v19, v14);
                    let v23 = V::sub(v14, v19);
                    let v24 = V::mul(v22, v23);
                    let v25 = V::add(v20, v24);
                    let v27 = load::<V, _>(element(p8, 16 * i0 + i1), count);
                    let v28 = V::mul(v26, v27);
                    let v30 = V::mul(v29, v14);
                    let v31 = V::mul(v30, v14);
                    let v32 = V::add(v28, v31);
                    let v36 = V::sqrt(v32);
                    let v38 = V::mul(v36, v37);
                    let v40 = V::add(v38, v39);
                    let v41 = V::div(v25, v40);
                    let v42 = V::mul(v35, v41);
                    let v43 = V::select(v34, v10, v42);
                    let v44 = V::sub(v11, v43);
                    store(v25, element(p6, 16 * i0 + i1), count);
                    store(v32, element(p8, 16 * i0 + i1), count);
                    store(v44, element(p4, 16 * i0 + i1), count);
                });
            }
        }
    }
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
static KERNEL_9: Kernel = Kernel { code: Dispatch::of::<Routine9>(), numbers: &[] };
mod routine9 { pub struct Routine9; }
use routine9::Routine9;
impl Routine<Call> for Routine9 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<u32>(1);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let p6 = call.operand::<f32>(6);
            let p7 = call.operand::<f32>(7);
            let p8 = call.operand::<f32>(8);
            let p9 = call.operand::<f32>(9);
            let p10 = call.operand::<f32>(10);
            let p11 = call.operand::<f32>(11);
            let Some(parts) = call.share(2, 1) else { return };
            let v5 = V::splat(1.0);
            let v16 = broadcast::<V, _>(p4);
            let v17 = V::sub(v5, v16);
            let v18 = V::splat(0.5);
            let v19 = V::lt(v17, v18);
            let v2 = broadcast::<V, _>(p1);
            let v3 = V::not(V::eq_u32(v2, V::splat(0.0)));
            let v4 = V::splat(-1.0);
            let v6 = V::select(v3, v4, v5);
            let v8 = broadcast::<V, _>(p2);
            let v9 = V::splat(0.0);
            let v10 = V::eq(v8, v9);
            let v11 = V::splat(0.0);
            let v22 = V::sub(v17, v5);
            let v23 = V::select(v19, v17, v22);
            let v27 = broadcast::<V, _>(p6);
            let v30 = V::sub(v5, v27);
            let v34 = broadcast::<V, _>(p8);
            let v35 = V::eq(v34, v9);
            let v36 = broadcast::<V, _>(p9);
            let v38 = broadcast::<V, _>(p10);
            let v40 = broadcast::<V, _>(p11);
            for part in parts {
                for (row, start, end) in spans(part, 32) {
                    sweep::<V, true>(start, end, #[inline(always)] |i1, count| {
                        let mut v1 = V::splat(0.0);
                        for i0 in 0isize..d0 {
                            let v0 = load::<V, _>(element(p0, 32 * i0 + i1), count);
                            v1 = V::add(v1, v0);
                        }
                        let v20 = load::<V, _>(element(p5, i1), count);
                        let v7 = V::mul(v1, v6);
                        let v12 = load::<V, _>(element(p3, i1), count);
                        let v13 = V::mul(v8, v12);
                        let v14 = V::select(v10, v11, v13);
                        let v15 = V::add(v7, v14);
                        let v21 = V::select(v19, v20, v15);
                        let v24 = V::sub(v15, v20);
                        let v25 = V::mul(v23, v24);
                        let v26 = V::add(v21, v25);
                        let v28 = load::<V, _>(element(p7, i1), count);
                        let v29 = V::mul(v27, v28);
                        let v31 = V::mul(v30, v15);
                        let v32 = V::mul(v31, v15);
                        let v33 = V::add(v29, v32);
                        let v37 = V::sqrt(v33);
                        let v39 = V::mul(v37, v38);
                        let v41 = V::add(v39, v40);
                        let v42 = V::div(v26, v41);
                        let v43 = V::mul(v36, v42);
                        let v44 = V::select(v35, v11, v43);
                        let v45 = V::sub(v12, v44);
                        store(v26, element(p5, i1), count);
                        store(v33, element(p7, i1), count);
                        store(v45, element(p3, i1), count);
                    });
                }
            }
        }
    }
}

// kernel 10, phase 4: matmul [64, 32] over B
//   line 12   let h = self.fc1(x).relu();
//   line 15   opt.step(self, loss.backward());
//   d0        B <= 32
//   p0        reads x [B, 64]
//   p1        reads t7 [B, 32]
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
static KERNEL_10: Kernel = Kernel { code: Dispatch::plain(launch10), numbers: &[] };
unsafe fn launch10(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: 64,
            k: (d0) as usize,
            n: 32,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(16, 1), columns: Stride::new(1024, 64) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(512, 32), columns: Stride::new(16, 1) }),
            rhs_padded: false,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            let d0 = call.dim(0);
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..d0 }
        }, &EPILOGUE_10);
    }
}
mod routine10 { pub struct Routine10; }
use routine10::Routine10;
static EPILOGUE_10: Epilogue = Epilogue { code: Dispatch::of::<Routine10>(), footprint: |call, batch, rows, columns, queue| {
} };
impl Routine<Block> for Routine10 {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let call = &block.call;
            let p2 = call.operand::<u32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let p6 = call.operand::<f32>(6);
            let p7 = call.operand::<f32>(7);
            let p8 = call.operand::<f32>(8);
            let p9 = call.operand::<f32>(9);
            let p10 = call.operand::<f32>(10);
            let p11 = call.operand::<f32>(11);
            let p12 = call.operand::<f32>(12);
            let v4 = V::splat(1.0);
            let v15 = broadcast::<V, _>(p5);
            let v16 = V::sub(v4, v15);
            let v17 = V::splat(0.5);
            let v18 = V::lt(v16, v17);
            let v1 = broadcast::<V, _>(p2);
            let v2 = V::not(V::eq_u32(v1, V::splat(0.0)));
            let v3 = V::splat(-1.0);
            let v5 = V::select(v2, v3, v4);
            let v7 = broadcast::<V, _>(p3);
            let v8 = V::splat(0.0);
            let v9 = V::eq(v7, v8);
            let v10 = V::splat(0.0);
            let v21 = V::sub(v16, v4);
            let v22 = V::select(v18, v16, v21);
            let v26 = broadcast::<V, _>(p7);
            let v29 = V::sub(v4, v26);
            let v33 = broadcast::<V, _>(p9);
            let v34 = V::eq(v33, v8);
            let v35 = broadcast::<V, _>(p10);
            let v37 = broadcast::<V, _>(p11);
            let v39 = broadcast::<V, _>(p12);
            for i0 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v19 = load::<V, _>(element(p6, 16 * i0 + i1 + 1008 * quotient(i1, 16)), count);
                    let v0 = block.load::<V>(i0, i1);
                    let v6 = V::mul(v0, v5);
                    let v11 = load::<V, _>(element(p4, 16 * i0 + i1 + 1008 * quotient(i1, 16)), count);
                    let v12 = V::mul(v7, v11);
                    let v13 = V::select(v9, v10, v12);
                    let v14 = V::add(v6, v13);
                    let v20 = V::select(v18, v19, v14);
                    let v23 = V::sub(v14, v19);
                    let v24 = V::mul(v22, v23);
                    let v25 = V::add(v20, v24);
                    let v27 = load::<V, _>(element(p8, 16 * i0 + i1 + 1008 * quotient(i1, 16)), count);
                    let v28 = V::mul(v26, v27);
                    let v30 = V::mul(v29, v14);
                    let v31 = V::mul(v30, v14);
                    let v32 = V::add(v28, v31);
                    let v36 = V::sqrt(v32);
                    let v38 = V::mul(v36, v37);
                    let v40 = V::add(v38, v39);
                    let v41 = V::div(v25, v40);
                    let v42 = V::mul(v35, v41);
                    let v43 = V::select(v34, v10, v42);
                    let v44 = V::sub(v11, v43);
                    store(v25, element(p6, 16 * i0 + i1 + 1008 * quotient(i1, 16)), count);
                    store(v32, element(p8, 16 * i0 + i1 + 1008 * quotient(i1, 16)), count);
                    store(v44, element(p4, 16 * i0 + i1 + 1008 * quotient(i1, 16)), count);
                });
            }
        }
    }
}
