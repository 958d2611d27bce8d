
// A pack of a matmul's results, from this row and column on. `sums` is in shared memory.
template <class Index> struct Results {
    bool is_live;
    Index row, column;
    const float* sums;
};

// The sums reach the epilogue through shared memory, so that neighbouring threads have neighbouring packs of WIDTH results,
// and its code is not repeated for each of a thread's sums. It gets up to SLOTS packs at once, and loads for all before it stores.
// They lie one below another, or side by side unless IS_ALONG_ROWS, and the live ones come first.
template <bool IS_ALONG_ROWS, int WIDTH, int SLOTS> struct Finishing {
    template <int ROWS, int COLUMNS> using Staged = Factor<float, ROWS, COLUMNS, IS_ALONG_ROWS>;

    template <class Into, int COUNT> DEVICE static void stage(Into staged, u32 row, u32 column, u32 down, u32 right, Pack<float, COUNT> sums) {
        if constexpr (IS_ALONG_ROWS) {
            *as_pack<COUNT>(staged.at(row, column, down, right)) = sums;
        } else {
            UNROLL for (int part = 0; part < COUNT; part++) *staged.at(row, column, down, right + part) = sums.of[part];
        }
    }

    // `row_of` gives the place among `rows` of each staged row.
    template <int ROWS, int COLUMNS, class Index, class RowOf, class Epilogue>
    DEVICE static void run(Staged<ROWS, COLUMNS> staged, RowOf row_of, Extent<Index> rows, Extent<Index> columns, Epilogue epilogue) {
        constexpr int PACKS = ROWS * COLUMNS / WIDTH, ALONG = (IS_ALONG_ROWS ? COLUMNS : ROWS) / WIDTH;
        constexpr int BATCH = smaller(SLOTS, (PACKS + THREADS - 1) / THREADS);
                const auto down = [](u32 pack) { return IS_ALONG_ROWS ? pack / ALONG : pack % ALONG * WIDTH; };
        const auto right = [](u32 pack) { return IS_ALONG_ROWS ? pack % ALONG * WIDTH : pack / ALONG; };
        NO_UNROLL for (u32 first = threadIdx.x; first < PACKS; first += BATCH * THREADS) {
            Results<Index> results[BATCH];
            UNROLL for (int slot = 0; slot < BATCH; slot++) {
                const u32 more = slot * THREADS;
                const Index row = rows.first + Index(row_of(down(first) + down(more)));
                const Index column = columns.first + Index(right(first) + right(more));
                results[slot] = {row < rows.end && column < columns.end, row, column, staged.at(down(first), right(first), down(more), right(more))};
            }
            epilogue(results);
        }
    }
};

// Computes one ROWS by COLUMNS tile of a matmul, with WARPS_DOWN of the warps along its rows. `shared` has STAGES stages of K
// terms of both operands, and all but one are on their way while that one is multiplied.
template <int ROWS, int COLUMNS, int K, int STAGES, int WARPS_DOWN, class Finish, class Index, class Lhs, class Rhs, class Epilogue>
DEVICE void multiply(u8* shared, Index tile, Index all_rows, Index all_columns, Extent<Index> terms, Lhs lhs, Rhs rhs, Epilogue epilogue) {
    // Blocks that run together share a few rows of tiles, so that both operands stay in the L2 cache.
    constexpr u32 GROUP = 8;
    const u32 tiles_down = (all_rows + ROWS - 1) / ROWS, in_a_group = GROUP * u32((all_columns + COLUMNS - 1) / COLUMNS);
    const u32 first_down = u32(tile) / in_a_group * GROUP, within = u32(tile) % in_a_group, height = minimum(GROUP, tiles_down - first_down);
    const Extent<Index> rows = {Index(first_down + within % height) * ROWS, all_rows}, columns = {Index(within / height) * COLUMNS, all_columns};

    const Loader<Lhs, ROWS, K, Index> left(lhs, rows);
    const Loader<Rhs, COLUMNS, K, Index> right(rhs, columns);
    typedef typename Loader<Lhs, ROWS, K, Index>::Stage Left;
    typedef typename Loader<Rhs, COLUMNS, K, Index>::Stage Right;
    constexpr u32 LEFT_BYTES = Left::Stored::BYTES, STAGE_BYTES = LEFT_BYTES + Right::Stored::BYTES, BYTES = STAGES * STAGE_BYTES;
    constexpr int WARP_ROWS = ROWS / WARPS_DOWN, WARP_COLUMNS = COLUMNS * WARPS_DOWN / (THREADS / WARP);
    const u32 warp_down = threadIdx.x / WARP % WARPS_DOWN, warp_column = threadIdx.x / WARP / WARPS_DOWN * WARP_COLUMNS;
    const auto fetch = [&](u32 offset, Index first) {
        left.fetch({{shared, offset}}, {first, terms.end});
        right.fetch({{shared + LEFT_BYTES, offset}}, {first, terms.end});
        commit_copies();
    };

    auto sums = zero_sums<Left, Right, WARP_ROWS, WARP_COLUMNS, K>();
    NO_UNROLL for (int stage = 0; stage < STAGES - 1; stage++) fetch(stage * STAGE_BYTES, terms.first + stage * K);
    u32 ready = 0, spent = BYTES - STAGE_BYTES;
    NO_UNROLL for (Index first = terms.first; first < terms.end; first += K) {
        wait_for_copies<STAGES - 2>();
        // After this barrier every thread's copies have landed, and none still reads the stage that is filled next.
        __syncthreads();
        fetch(spent, first + (STAGES - 1) * K);
        sums.add({{shared, ready}}, {{shared + LEFT_BYTES, ready}}, warp_down * WARP_ROWS, warp_column);
        spent = ready;
        ready = ready + STAGE_BYTES == BYTES ? 0 : ready + STAGE_BYTES;
    }
    wait_for_copies<0>();

    constexpr int BANDS = ROWS * COLUMNS * sizeof(float) > BYTES ? 2 : 1, BAND = WARP_ROWS / BANDS;
    static_assert(ROWS * COLUMNS * sizeof(float) <= BANDS * BYTES && BAND >= 16, "the stages cannot hold the sums");
    const typename Finish::template Staged<ROWS / BANDS, COLUMNS> staged = {{shared}};
    NO_UNROLL for (int band = 0; band < BANDS; band++) {
        __syncthreads();
        sums.template for_each<BANDS>(band, [=](u32 row, u32 column, u32 down, u32 right, auto pack) {
            Finish::stage(staged, warp_down * BAND + row, warp_column + column, down % BAND, right, pack);
        });
        __syncthreads();
        Finish::run(staged, [=](u32 row) { return row / BAND * WARP_ROWS + band * BAND + row % BAND; }, rows, columns, epilogue);
    }
}
