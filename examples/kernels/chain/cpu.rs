// kernel 0, phase 0: map [N]
//   line 6    let mixed = (x * 0.5 + y).leaky_relu(slope);
//   line 7    mixed * x.sigmoid() + 3.0
//   d0        N <= 10000
//   p0        reads x [N]
//   p1        reads y [N]
//   p2        reads slope []
//   p3        writes result [N]
static KERNEL_0: Kernel = Kernel { code: Dispatch::interleaved::<Routine0>(), numbers: &[] };
mod routine0 { pub struct Routine0; }
use routine0::Routine0;
impl Routine<Call> for Routine0 {
    #[inline(always)]
    unsafe fn run<V: Vector>(call: &Call) {
        unsafe {
            let d0 = call.dim(0);
            let p0 = call.operand::<f32>(0);
            let p1 = call.operand::<f32>(1);
            let p2 = call.operand::<f32>(2);
            let p3 = call.operand::<f32>(3);
            let Some(parts) = call.share(quotient(d0 + 15, 16), 62) else { return };
            let v1 = V::splat(0.5);
            let v5 = V::splat(0.0);
            let v7 = broadcast::<V, _>(p2);
            let v8 = V::splat(0.0);
            let v9 = V::eq(v7, v8);
            let v15 = V::splat(3.0);
            for part in parts {
                for (row, start, end) in spans(part, d0) {
                    sweep::<V, false>(start, end, #[inline(always)] |i0, count| {
                        let v0 = load::<V, _>(element(p0, i0), count);
                        let v2 = V::mul(v0, v1);
                        let v3 = load::<V, _>(element(p1, i0), count);
                        let v4 = V::add(v2, v3);
                        let v6 = V::le(v4, v5);
                        let v10 = V::mul(v4, v7);
                        let v11 = V::select(v9, v5, v10);
                        let v12 = V::select(v6, v11, v4);
                        let v13 = math::sigmoid(v0);
                        let v14 = V::mul(v12, v13);
                        let v16 = V::add(v14, v15);
                        store(v16, element(p3, i0), count);
                    });
                }
            }
        }
    }
}
