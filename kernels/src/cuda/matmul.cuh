
// A block's first row or column, and how many the matmul has.
template <class Index> struct Extent {
    Index first, end;
};

// One operand's SIDE by TILE_K piece, on its way from global to shared memory. There it is stored step
// by step, and the padding puts the four steps that a warp reads for the tensor cores in different banks.
template <int SIDE, int TILE_K, bool K_IS_CONTIGUOUS> struct OperandTile {
    static constexpr int PITCH = SIDE + 8;
    static constexpr int EACH = SIDE * TILE_K / THREADS;
    float held[EACH];

    // Threads read runs of eight steps, which fill a sector and collide less in shared memory than longer ones.
    DEVICE static int along_side(int element) { return K_IS_CONTIGUOUS ? element / 8 % SIDE : element % SIDE; }
    DEVICE static int along_k(int element) { return K_IS_CONTIGUOUS ? element / (8 * SIDE) * 8 + element % 8 : element / SIDE; }

    template <class Index, class Read> DEVICE void fetch(Extent<Index> side, Index first_step, Index k_total, Read read) {
        UNROLL for (int own = 0; own < EACH; own++) {
            const int element = own * THREADS + threadIdx.x;
            const Index position = side.first + along_side(element), step = first_step + along_k(element);
            held[own] = position < side.end && step < k_total ? read(position, step) : 0.0f;
        }
    }

    DEVICE void share(float* shared) const {
        UNROLL for (int own = 0; own < EACH; own++) {
            const int element = own * THREADS + threadIdx.x;
            shared[along_k(element) * PITCH + along_side(element)] = held[own];
        }
    }
};

// In full precision. The threads form a square of 16 by 16, with neighbours in neighbouring columns.
template <int SIDE, int TILE_K, int PITCH> struct FloatSums {
    static constexpr int EACH = SIDE / 16;
    float sums[EACH][EACH] = {};

    DEVICE static int row(int own) { return threadIdx.x / 16 * EACH + own; }
    DEVICE static int column(int own) { return own * 16 + threadIdx.x % 16; }

    DEVICE void add(const float* lhs, const float* rhs) {
        UNROLL for (int step = 0; step < TILE_K; step++) {
            float left[EACH], right[EACH];
            UNROLL for (int own = 0; own < EACH; own++) {
                left[own] = lhs[step * PITCH + row(own)];
                right[own] = rhs[step * PITCH + column(own)];
            }
            UNROLL for (int down = 0; down < EACH; down++) {
                UNROLL for (int across = 0; across < EACH; across++) sums[down][across] = fmaf(left[down], right[across], sums[down][across]);
            }
        }
    }

    template <class Visit> DEVICE void for_each(Visit visit) const {
        UNROLL for (int down = 0; down < EACH; down++) {
            UNROLL for (int across = 0; across < EACH; across++) visit(row(down), column(across), sums[down][across]);
        }
    }
};

// On tensor cores. The warps form a grid of 2 by 4, and each has EACH by EACH fragments of 16 by 8.
template <int SIDE, int TILE_K, int PITCH> struct Tf32Sums {
    static constexpr int EACH = SIDE / 32;
    float sums[EACH][EACH][4] = {};

    DEVICE static int first_row(int fragment) { return (threadIdx.x / WARP / 4 * EACH + fragment) * 16; }
    DEVICE static int first_column(int fragment) { return (threadIdx.x / WARP % 4 * EACH + fragment) * 8; }

    DEVICE void add(const float* lhs, const float* rhs) {
        const int group = threadIdx.x % WARP / 4, within = threadIdx.x % 4;
        UNROLL for (int step = 0; step < TILE_K; step += 8) {
            u32 left[EACH][4], right[EACH][2];
            UNROLL for (int own = 0; own < EACH; own++) {
                UNROLL for (int part = 0; part < 4; part++) {
                    left[own][part] = round_to_tf32(lhs[(step + within + part / 2 * 4) * PITCH + first_row(own) + group + part % 2 * 8]);
                }
                UNROLL for (int part = 0; part < 2; part++) {
                    right[own][part] = round_to_tf32(rhs[(step + within + part * 4) * PITCH + first_column(own) + group]);
                }
            }
            UNROLL for (int down = 0; down < EACH; down++) {
                UNROLL for (int across = 0; across < EACH; across++) multiply_tf32(sums[down][across], left[down], right[across]);
            }
        }
    }

    template <class Visit> DEVICE void for_each(Visit visit) const {
        const int group = threadIdx.x % WARP / 4, within = threadIdx.x % 4;
        UNROLL for (int down = 0; down < EACH; down++) {
            UNROLL for (int across = 0; across < EACH; across++) {
                UNROLL for (int part = 0; part < 4; part++) {
                    visit(first_row(down) + group + part / 2 * 8, first_column(across) + 2 * within + part % 2, sums[down][across][part]);
                }
            }
        }
    }
};

template <bool ON_TENSOR_CORES, int SIDE, int TILE_K, int PITCH> struct Sums : FloatSums<SIDE, TILE_K, PITCH> {};
template <int SIDE, int TILE_K, int PITCH> struct Sums<true, SIDE, TILE_K, PITCH> : Tf32Sums<SIDE, TILE_K, PITCH> {};

// Computes one SIDE by SIDE tile of a matmul, and hands each sum to `epilogue`. `shared` has room for
// two pieces. The next pieces are fetched while the present ones are multiplied.
template <int SIDE, int TILE_K, bool LHS_K_IS_CONTIGUOUS, bool RHS_K_IS_CONTIGUOUS, class Index, class Lhs, class Rhs, class Epilogue>
DEVICE void multiply(float* shared, Extent<Index> rows, Extent<Index> columns, Index k_total, Lhs lhs, Rhs rhs, Epilogue epilogue) {
    OperandTile<SIDE, TILE_K, LHS_K_IS_CONTIGUOUS> left;
    OperandTile<SIDE, TILE_K, RHS_K_IS_CONTIGUOUS> right;
    constexpr int PITCH = decltype(left)::PITCH;
    // The smallest tile is narrower than the warps' fragments.
    Sums<(ALLOW_TF32 && SIDE >= 32), SIDE, TILE_K, PITCH> sums;

    left.fetch(rows, Index(0), k_total, lhs);
    right.fetch(columns, Index(0), k_total, rhs);
    for (Index step = 0; step < k_total; step += TILE_K) {
        left.share(shared);
        right.share(shared + TILE_K * PITCH);
        __syncthreads();
        left.fetch(rows, step + TILE_K, k_total, lhs);
        right.fetch(columns, step + TILE_K, k_total, rhs);
        sums.add(shared, shared + TILE_K * PITCH);
        __syncthreads();
    }
    sums.for_each([=](int row, int column, float sum) {
        if (rows.first + row < rows.end && columns.first + column < columns.end) epilogue(rows.first + row, columns.first + column, sum);
    });
}

// A matmul of at most THIN_ROWS rows waits on its right operand, so each block reads a few of that one's columns
// once, with a team of threads for each. Neighbouring threads read neighbouring memory.
template <bool RHS_K_IS_CONTIGUOUS, class Index, class Lhs, class Rhs, class Epilogue>
DEVICE void multiply_thin(float* shared, Index rows, Extent<Index> columns, Index k_total, Lhs lhs, Rhs rhs, Epilogue epilogue) {
    constexpr int TEAM = RHS_K_IS_CONTIGUOUS ? WARP : THREADS / WARP, STRIDE = RHS_K_IS_CONTIGUOUS ? 1 : WARP;
    const int member = threadIdx.x / STRIDE % TEAM;
    const Index column = columns.first + (RHS_K_IS_CONTIGUOUS ? threadIdx.x / WARP : threadIdx.x % WARP);
    float sums[THIN_ROWS] = {};
    for (Index step = member; step < k_total && column < columns.end; step += TEAM) {
        const float right = rhs(column, step);
        UNROLL for (int row = 0; row < THIN_ROWS; row++) {
            if (row < rows) sums[row] = fmaf(lhs(Index(row), step), right, sums[row]);
        }
    }
    UNROLL for (int row = 0; row < THIN_ROWS; row++) {
        if (row >= rows) break;
        const float sum = team_reduce<TEAM, STRIDE>(sums[row], shared, [](float a, float b) { return a + b; });
        if (member == 0 && column < columns.end) epilogue(Index(row), column, sum);
    }
}
