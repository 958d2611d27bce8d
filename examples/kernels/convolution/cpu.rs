// kernel 0, phase 0: once: map [16]
//   line 13   let planes = self.norm(planes).relu();
//   d0        B <= 8
//   p0        reads self.norm.running_var [16]
//   p1        reads self.norm.weight [16]
//   p2        writes table0 [1, 16, 1, 1]
static KERNEL_0: Kernel = Kernel { code: Dispatch::of::<Routine0>(), numbers: &[] };
mod routine0 { pub struct Routine0; }
use routine0::Routine0;
impl Routine<Call> for Routine0 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<f32>(1);
            let p2 = call.operand::<f32>(2);
            let Some(parts) = call.share(1, 102) else { return };
            let v0 = V::splat(1.0);
            let v2 = V::splat(1e-5);
            for part in parts {
                for (row, start, end) in spans(part, 16) {
                    sweep::<V, true>(start, end, #[inline(always)] |i0, count| {
                        let v1 = load::<V, _>(element(p0, i0), count);
                        let v3 = V::add(v1, v2);
                        let v4 = V::sqrt(v3);
                        let v5 = V::div(v0, v4);
                        let v6 = load::<V, _>(element(p1, i0), count);
                        let v7 = V::mul(v5, v6);
                        store(v7, element(p2, i0), count);
                    });
                }
            }
        }
    }
}

// kernel 1, phase 1: convolution [1, 1024 * B, 16] over 27
//   line 12   let planes = self.conv(x);
//   d0        B <= 8
//   p0        reads x [B, 3, 32, 32]
//   p1        reads self.conv.weight [16, 3, 3, 3]
//   p2        writes t0 [1, 1024 * B, 16]
static KERNEL_1: Kernel = Kernel { code: Dispatch::plain(launch1), numbers: &[] };
unsafe fn launch1(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: (1024 * d0) as usize,
            k: 27,
            n: 16,
            lhs: Lhs::Im2col(Im2col {
                data: p0,
                image_stride: 3072,
                channel_stride: 1024,
                down: WindowAxis { input_size: 32, pitch: 32, output_size: 32, kernel_size: 3, stride: 1, dilation: 1, padding: 1 },
                across: WindowAxis { input_size: 32, pitch: 1, output_size: 32, kernel_size: 3, stride: 1, dilation: 1, padding: 1 },
                transposed: false,
            }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(256, 16), columns: Stride::new(16, 1) }),
            rhs_padded: true,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            let i0 = batch;
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..27 }
        }, &EPILOGUE_1);
    }
}
mod routine1 { pub struct Routine1; }
use routine1::Routine1;
static EPILOGUE_1: Epilogue = Epilogue { code: Dispatch::of::<Routine1>(), footprint: |call, batch, rows, columns, queue| {
    unsafe {
        let p2 = call.operand::<f32>(2);
        let i0 = batch;
        let mut i2 = columns.start;
        while i2 < columns.end {
            let i1 = rows.start; queue.push_strided(p2.wrapping_offset(16 * i1 + i2), (16) as usize, rows.len());
            i2 += 16;
        }
    }
} };
impl Routine<Block> for Routine1 {
    #[inline(always)]
    unsafe fn run<V: Vector>(block: &Block) {
        unsafe {
            let call = &block.call;
            let d0 = call.dim(0);
            let p2 = call.operand::<f32>(2);
            let i0 = block.batch;
            for i1 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i2, count| {
                    let v0 = block.load::<V>(i1, i2);
                    store(v0, element(p2, 16 * i1 + i2), count);
                });
            }
        }
    }
}

// kernel 2, phase 2: reduce [B, 16, 2, 16, 2, 16] over [2, 2]
//   line 13   let planes = self.norm(planes).relu();
//   line 14   planes.max_pool2d(2)
//   d0        B <= 8
//   p0        reads t0 [1, 1024 * B, 16]
//   p1        reads self.norm.running_mean [16]
//   p2        reads table0 [1, 16, 1, 1]
//   p3        reads self.norm.bias [16]
//   p4        writes result [B, 16, 16, 16]
static KERNEL_2: Kernel = Kernel { code: Dispatch::interleaved::<Routine2>(), numbers: &[] };
mod routine2 { pub struct Routine2; }
use routine2::Routine2;
impl Routine<Call> for Routine2 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<f32>(1);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let p4 = call.operand::<f32>(4);
            let Some(parts) = call.share_stealing(256 * d0, 32) else { return };
            for part in parts {
                for (row, start, end) in spans(part, 16) {
                    let i0 = quotient(row, 256);
                    let i1 = remainder(quotient(row, 16), 16);
                    let i3 = remainder(row, 16);
                    sweep::<V, true>(start, end, #[inline(always)] |i5, count| {
                        let mut v8 = V::splat(f32::NEG_INFINITY);
                        let v1 = load::<V, _>(element(p1, i5), count);
                        let v3 = load::<V, _>(element(p2, i5), count);
                        let v5 = load::<V, _>(element(p3, i5), count);
                        for i2 in 0isize..2 {
                            for i4 in 0isize..2 {
                                let v0 = load::<V, _>(element(p0, 16384 * i0 + 1024 * i1 + 512 * i2 + 32 * i3 + 16 * i4 + i5), count);
                                let v2 = V::sub(v0, v1);
                                let v4 = V::mul(v2, v3);
                                let v6 = V::add(v4, v5);
                                let v7 = math::relu(v6);
                                v8 = math::maximum(v8, v7);
                            }
                        }
                        scatter(v8, p4, count, |lane| { let i5 = i5 + lane; (4096 * i0 + 16 * i1 + i3 + 256 * i5) });
                    });
                }
            }
        }
    }
}
