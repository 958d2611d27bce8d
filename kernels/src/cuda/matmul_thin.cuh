
// WIDTH elements of a matrix from the first of `sides` and `terms` on, along the axis that it is read along, with zeros beyond its ends.
template <int WIDTH, class Source, class Index> DEVICE auto read_pack(Source source, Extent<Index> sides, Extent<Index> terms) {
    const Coordinates<Index> side = source.of_side(sides), k = source.of_k(terms);
    const int count = source.count(side, k, sides.end - sides.first, terms.end - terms.first);
    return load_pack<WIDTH>(source.at(side, k), smaller(count, WIDTH));
}

// A matmul of at most ROWS rows waits on its right operand. So a block reads COLUMNS of that one's columns once, straight into
// registers, and its threads share K. `shared` has THIN_ROWS by COLUMNS floats for each warp, and as many again.
template <int ROWS, int COLUMNS, class Finish, class Index, class Lhs, class Rhs, class Epilogue>
DEVICE void multiply_thin(u8* shared, Index rows, Extent<Index> columns, Extent<Index> terms, Lhs lhs, Rhs rhs, Epilogue epilogue) {
    // At each step a thread has TERMS terms of OWNED columns, and ACROSS neighbouring threads have the same terms.
    constexpr int TERMS = Rhs::K_MAJOR ? Rhs::WIDTH : 1, OWNED = Rhs::K_MAJOR ? COLUMNS : Rhs::WIDTH, ACROSS = COLUMNS / OWNED;
    constexpr int STEP = THREADS / ACROSS * TERMS, PACKS = OWNED * TERMS / Rhs::WIDTH, BATCH = 8 / PACKS;
    constexpr int LEFT_WIDTH = Lhs::K_MAJOR ? smaller(Lhs::WIDTH, TERMS) : 1;
    const u32 first_owned = threadIdx.x % ACROSS * OWNED;

    float sums[ROWS][OWNED] = {};
    NO_UNROLL for (Index first = terms.first + Index(threadIdx.x / ACROSS * TERMS); first < terms.end; first += BATCH * STEP) {
        Pack<typename Rhs::Element, Rhs::WIDTH> right[BATCH][PACKS];
        UNROLL for (int step = 0; step < BATCH; step++) {
            UNROLL for (int pack = 0; pack < PACKS; pack++) {
                const Extent<Index> sides = {columns.first + Index(first_owned) + pack, columns.end};
                right[step][pack] = read_pack<Rhs::WIDTH>(rhs, sides, Extent<Index>{first + step * STEP, terms.end});
            }
        }
        UNROLL for (int row = 0; row < ROWS; row++) {
            if (row >= rows) break;
            UNROLL for (int step = 0; step < BATCH; step++) {
                UNROLL for (int part = 0; part < TERMS; part += LEFT_WIDTH) {
                    const auto left = read_pack<LEFT_WIDTH>(lhs, Extent<Index>{row, rows}, Extent<Index>{first + step * STEP + part, terms.end});
                    UNROLL for (int term = 0; term < LEFT_WIDTH; term++) {
                        UNROLL for (int column = 0; column < OWNED; column++) {
                            const float factor = Rhs::K_MAJOR ? right[step][column % PACKS].of[part + term] : right[step][0].of[column % Rhs::WIDTH];
                            sums[row][column] = fmaf(left.of[term], factor, sums[row][column]);
                        }
                    }
                }
            }
        }
    }

    constexpr int WARPS = THREADS / WARP, EACH = THIN_ROWS * COLUMNS;
    const typename Finish::template Staged<THIN_ROWS, COLUMNS> staged = {{shared}};
    float* partial = reinterpret_cast<float*>(shared) + EACH;
    UNROLL for (int row = 0; row < ROWS; row++) {
        if (row >= rows) break;
        UNROLL for (int column = 0; column < OWNED; column++) {
            const float sum = team_reduce<WARP / ACROSS, ACROSS>(sums[row][column], nullptr, [](float a, float b) { return a + b; });
            if (threadIdx.x % WARP < ACROSS) partial[threadIdx.x / WARP * EACH + row * COLUMNS + first_owned + column] = sum;
        }
    }
    __syncthreads();
    for (u32 result = threadIdx.x; result < u32(rows) * COLUMNS; result += THREADS) {
        float sum = partial[result];
        UNROLL for (int warp = 1; warp < WARPS; warp++) sum += partial[warp * EACH + result];
        *staged.at(result / COLUMNS, result % COLUMNS) = sum;
    }
    __syncthreads();
    Finish::run(staged, [](u32 row) { return row; }, Extent<Index>{0, rows}, columns, epilogue);
}
