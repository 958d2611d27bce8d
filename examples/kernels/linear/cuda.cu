// kernel 0, phase 0: matmul [B, 128] over 128
//   line 11   let h = self.layer(x).relu();
//   line 12   x + h
//   d0        B <= 64
//   p0        reads x [B, 128]
//   p1        reads self.layer.weight [128, 128]
//   p2        reads self.layer.bias [128]
//   p3        writes result [B, 128]
KERNEL(kernel0)(const u64* __restrict__ frame, const Places<4> places) {
    READABLE(frame, 8 * FRAME_SLOTS);
    __shared__ __align__(16) float shared[3072];
    SHARED(shared, sizeof(shared));
    const Index d0 = frame[5];
    const float* __restrict__ p0 = operand<const float>(frame, places.of[0]);
    const float* __restrict__ p1 = operand<const float>(frame, places.of[1]);
    const float* __restrict__ p2 = operand<const float>(frame, places.of[2]);
    float* __restrict__ p3 = operand<float>(frame, places.of[3]);
    const Index block = blockIdx.x, each = d0 <= THIN_ROWS ? 16 : 8 * quotient(d0 + 15, 16);
    if (block >= each * (1)) return;
    const auto lhs = [=](Index row, Index k) {
        return p0[row * 128 + k];
    };
    const auto rhs = [=](Index column, Index k) -> float { return p1[k + column * 128]; };
    const auto epilogue = [=](Index row, Index i1, float sum) {
        const Index i0 = row;
        const float v1 = p0[128 * i0 + i1];
        const float v0 = sum;
        const float v2 = p2[i1];
        const float v3 = v0 + v2;
        const float v4 = relu(v3);
        const float v5 = v1 + v4;
        p3[128 * i0 + i1] = v5;
    };
    if (d0 <= THIN_ROWS) {
        const Extent<Index> columns = {8 * remainder(block, each), 128};
        multiply_thin<true>(shared, Index(d0), columns, Index(128), lhs, rhs, epilogue);
        return;
    }
    const Extent<Index> rows = {16 * quotient(remainder(block, each), 8), d0};
    const Extent<Index> columns = {16 * remainder(block, 8), 128};
    multiply<16, 64, true, true>(shared, rows, columns, Index(128), lhs, rhs, epilogue);
}
