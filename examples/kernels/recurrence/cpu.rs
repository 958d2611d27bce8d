// kernel 0, phase 0: matmul [8 * T, 32] over 16
//   line 13   let seen = self.input(x);
//   d0        T <= 100
//   p0        reads xs [T, 8, 16]
//   p1        reads self.input.weight [32, 16]
//   p2        writes t2 [T, 8, 32]
static KERNEL_0: Kernel = Kernel { code: Dispatch::plain(launch0), numbers: &[] };
unsafe fn launch0(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: (8 * d0) as usize,
            k: 16,
            n: 32,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(256, 16), columns: Stride::new(16, 1) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(256, 16), columns: Stride::new(256, 1) }),
            rhs_padded: true,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..16 }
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
            for i0 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v0 = block.load::<V>(i0, i1);
                    store(v0, element(p2, 32 * i0 + i1), count);
                });
            }
        }
    }
}

// kernel 1, phase 0: map [256]
//   line 17   scan(turn, zeros([8, 32]), xs).1
//   d0        T <= 100
//   p0        writes t0.0 [8, 32]
static KERNEL_1: Kernel = Kernel { code: Dispatch::of::<Routine1>(), numbers: &[] };
mod routine1 { pub struct Routine1; }
use routine1::Routine1;
impl Routine<Call> for Routine1 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let p0 = call.operand::<f32>(0);
            let Some(parts) = call.share(16, 1024) else { return };
            let v0 = V::splat(0.0);
            for part in parts {
                for (row, start, end) in spans(part, 256) {
                    sweep::<V, true>(start, end, #[inline(always)] |i0, count| {
                        store(v0, element(p0, i0), count);
                    });
                }
            }
        }
    }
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
static KERNEL_2: Kernel = Kernel { code: Dispatch::plain(launch2), numbers: &[] };
unsafe fn launch2(call: &Call) {
    unsafe {
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: 8,
            k: 32,
            n: 32,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(512, 32), columns: Stride::new(16, 1) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(256, 16), columns: Stride::new(512, 1) }),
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
            let d64 = call.dim(64);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let p5 = call.operand::<f32>(5);
            let p6 = call.operand::<f32>(6);
            for i0 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v1 = load::<V, _>(element(p2, 256 * d64 + 32 * i0 + i1 - 256), count);
                    let v2 = load::<V, _>(element(p3, i1), count);
                    let v3 = V::add(v1, v2);
                    let v0 = block.load::<V>(i0, i1);
                    let v4 = load::<V, _>(element(p4, i1), count);
                    let v5 = V::add(v0, v4);
                    let v6 = V::add(v3, v5);
                    let v7 = math::tanh(v6);
                    store(v7, element(p5, 32 * i0 + i1), count);
                    store(v7, element(p6, 256 * d64 + 32 * i0 + i1 - 256), count);
                });
            }
        }
    }
}

// kernel 3, phase 2: T times map [256]
//   line 14   let next = (seen + self.state(h)).tanh();
//   d0        T <= 100
//   p0        reads t10.t0 [8, 32]
//   p1        writes t0 [8, 32]
static KERNEL_3: Kernel = Kernel { code: Dispatch::of::<Routine3>(), numbers: &[] };
mod routine3 { pub struct Routine3; }
use routine3::Routine3;
impl Routine<Call> for Routine3 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<f32>(1);
            let Some(parts) = call.share(16, 512) else { return };
            for part in parts {
                for (row, start, end) in spans(part, 256) {
                    sweep::<V, true>(start, end, #[inline(always)] |i0, count| {
                        let v0 = load::<V, _>(element(p0, i0), count);
                        store(v0, element(p1, i0), count);
                    });
                }
            }
        }
    }
}

// kernel 4, phase 3: map [256 * T]
//   line 17   scan(turn, zeros([8, 32]), xs).1
//   d0        T <= 100
//   p0        reads t3 [T, 8, 32]
//   p1        writes result [T, 8, 32]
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
            let Some(parts) = call.share(16 * d0, 512) else { return };
            for part in parts {
                for (row, start, end) in spans(part, 256 * d0) {
                    sweep::<V, true>(start, end, #[inline(always)] |i0, count| {
                        let v0 = load::<V, _>(element(p0, i0), count);
                        store(v0, element(p1, i0), count);
                    });
                }
            }
        }
    }
}
