// kernel 0, phase 0: matmul [B, 128] over 128
//   line 11   let h = self.layer(x).relu();
//   line 12   x + h
//   d0        B <= 64
//   p0        reads x [B, 128]
//   p1        reads self.layer.weight [128, 128]
//   p2        reads self.layer.bias [128]
//   p3        writes result [B, 128]
static KERNEL_0: Kernel = Kernel { code: Dispatch::plain(launch0), numbers: &[] };
unsafe fn launch0(call: &Call) {
    unsafe {
        let d0 = call.dim(0);
        let p0 = call.operand::<f32>(0);
        let p1 = call.operand::<f32>(1);
        let matmul = Matmul {
            batches: 1,
            m: (d0) as usize,
            k: 128,
            n: 128,
            lhs: Lhs::Matrix(Matrix { data: p0, rows: Stride::new(2048, 128), columns: Stride::new(16, 1) }),
            rhs: Rhs::F32(Matrix { data: p1, rows: Stride::new(256, 16), columns: Stride::new(2048, 1) }),
            rhs_padded: true,
            may_round: false,
        };
        matmul.run(call, |call: &Call, batch: isize| {
            Batch { lhs_offset: 0, rhs_offset: 0, k: 0..128 }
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
            let p0 = call.operand::<f32>(0);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            for i0 in block.rows.clone() {
                sweep::<V, true>(block.columns.start, block.columns.end, #[inline(always)] |i1, count| {
                    let v1 = load::<V, _>(element(p0, 128 * i0 + i1), count);
                    let v0 = block.load::<V>(i0, i1);
                    let v2 = load::<V, _>(element(p2, i1), count);
                    let v3 = V::add(v0, v2);
                    let v4 = math::relu(v3);
                    let v5 = V::add(v1, v4);
                    store(v5, element(p3, 128 * i0 + i1), count);
                });
            }
        }
    }
}
