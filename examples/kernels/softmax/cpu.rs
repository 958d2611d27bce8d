// kernel 0, phase 0: reduce [B, 1000] over [1000]
//   line 6    let scaled = logits / temperature;
//   line 7    scaled.softmax(-1)
//   d0        B <= 64
//   p0        reads logits [B, 1000]
//   p1        reads temperature []
//   p2        writes result [B, 1000]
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
            let Some(parts) = call.share_stealing(d0, 1) else { return };
            let v1 = broadcast::<V, _>(p1);
            for part in parts {
                for row in part {
                    let i0 = row;
                    let mut v3 = V::splat(f32::NEG_INFINITY);
                    sweep::<V, false>(0, 1000, #[inline(always)] |i1, count| {
                        let v0 = load::<V, _>(element(p0, 1000 * i0 + i1), count);
                        let v2 = V::div(v0, v1);
                        v3 = math::maximum(v3, fill_rest(v2, count, V::splat(f32::NEG_INFINITY)));
                    });
                    v3 = fold(v3, #[inline(always)] |a: V, b: V| math::maximum(a, b));
                    let mut v6 = V::splat(0.0);
                    sweep::<V, false>(0, 1000, #[inline(always)] |i1, count| {
                        let v0 = load::<V, _>(element(p0, 1000 * i0 + i1), count);
                        let v2 = V::div(v0, v1);
                        let v4 = V::sub(v2, v3);
                        let v5 = math::exp(v4);
                        v6 = V::add(v6, fill_rest(v5, count, V::splat(0.0)));
                    });
                    v6 = fold(v6, #[inline(always)] |a: V, b: V| V::add(a, b));
                    sweep::<V, false>(0, 1000, #[inline(always)] |i1, count| {
                        let v0 = load::<V, _>(element(p0, 1000 * i0 + i1), count);
                        let v2 = V::div(v0, v1);
                        let v4 = V::sub(v2, v3);
                        let v5 = math::exp(v4);
                        let v7 = V::div(v5, v6);
                        store(v7, element(p2, 1000 * i0 + i1), count);
                    });
                }
            }
        }
    }
}
