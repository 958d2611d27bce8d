
// Both of these hold one warp's ROWS by COLUMNS sums, from `row` and `column` of the block's tile on. `add` multiplies a
// stage of K terms. `for_each` visits the sums of one of several equal bands of rows, in packs along a row. It gives the
// thread's first row and column, and the pack's distance from those.

// On tensor cores.
template <class Lhs, class Rhs, int ROWS, int COLUMNS, int K, bool IS_BF16> struct TensorSums {
    static constexpr int DOWN = ROWS / 16, ACROSS = COLUMNS / 16;
    float sums[DOWN][2 * ACROSS][4] = {};

    DEVICE void add(Lhs lhs, Rhs rhs, u32 row, u32 column) {
        UNROLL for (int k = 0; k < K; k += IS_BF16 ? 16 : 8) {
            u32 left[DOWN][4], right[ACROSS][4];
            UNROLL for (int across = 0; across < ACROSS; across++) rhs.template load<IS_BF16, true>(right[across], column, 16 * across, k);
            UNROLL for (int down = 0; down < DOWN; down++) lhs.template load<IS_BF16, false>(left[down], row, 16 * down, k);
            UNROLL for (int down = 0; down < DOWN; down++) {
                UNROLL for (int across = 0; across < ACROSS; across++) {
                    multiply_fragments<IS_BF16>(sums[down][2 * across], sums[down][2 * across + 1], left[down], right[across]);
                }
            }
        }
    }

    template <int BANDS, class Visit> DEVICE void for_each(int band, Visit visit) const {
        const u32 lane = threadIdx.x % WARP;
        UNROLL for (int down = 0; down < DOWN; down++) {
            if (down * BANDS / DOWN != band) continue;
            UNROLL for (int across = 0; across < 2 * ACROSS; across++) {
                UNROLL for (int half = 0; half < 2; half++) {
                    const Pack<float, 2> pair = {{sums[down][across][2 * half], sums[down][across][2 * half + 1]}};
                    visit(lane / 4, lane % 4 * 2, 16 * down + 8 * half, 8 * across, pair);
                }
            }
        }
    }
};

// A thread's COUNT positions of a factor, which it shares out with LANES others. It reads them in runs, four terms at a time.
template <class Source, int COUNT, int LANES> struct Strip {
    static constexpr int RUN = smaller(COUNT, 4);

    // A position is the sum of these. Either way, the lanes read different banks.
    DEVICE static u32 of_lane(u32 lane) { return Source::K_MAJOR ? lane : lane * RUN; }
    DEVICE static u32 of_index(int index) { return Source::K_MAJOR ? index * LANES : index / RUN * LANES * RUN + index % RUN; }

    DEVICE static void load(float (&values)[RUN][4], Source source, u32 first, u32 lane, int run, u32 k) {
        constexpr int WIDTH = Source::K_MAJOR ? 4 : RUN;
        UNROLL for (int across = 0; across < RUN * 4 / WIDTH; across++) {
            const u32 more = of_index(run * RUN + (Source::K_MAJOR ? across : 0));
            const auto pack = *as_pack<WIDTH>(source.at(first + of_lane(lane), k, more, Source::K_MAJOR ? 0 : across));
            UNROLL for (int along = 0; along < WIDTH; along++) (Source::K_MAJOR ? values[across][along] : values[along][across]) = pack.of[along];
        }
    }
};

// In full precision, on any GPU. The lanes form a grid of 4 by 8.
template <class Lhs, class Rhs, int ROWS, int COLUMNS, int K> struct FloatSums {
    static constexpr int DOWN = ROWS / 4, ACROSS = COLUMNS / 8;
    typedef Strip<Lhs, DOWN, 4> Left;
    typedef Strip<Rhs, ACROSS, 8> Right;
    float sums[DOWN][ACROSS] = {};

    DEVICE void add(Lhs lhs, Rhs rhs, u32 row, u32 column) {
        const u32 lane = threadIdx.x % WARP;
        NO_UNROLL for (u32 k = 0; k < K; k += 4) {
            float left[Left::RUN][4], right[ACROSS / Right::RUN][Right::RUN][4];
            UNROLL for (int run = 0; run < ACROSS / Right::RUN; run++) Right::load(right[run], rhs, column, lane % 8, run, k);
            UNROLL for (int run = 0; run < DOWN / Left::RUN; run++) {
                Left::load(left, lhs, row, lane / 8, run, k);
                UNROLL for (int term = 0; term < 4; term++) {
                    UNROLL for (int down = 0; down < Left::RUN; down++) {
                        UNROLL for (int across = 0; across < ACROSS; across++) {
                            float& sum = sums[run * Left::RUN + down][across];
                            sum = fmaf(left[down][term], right[across / Right::RUN][across % Right::RUN][term], sum);
                        }
                    }
                }
            }
        }
    }

    template <int BANDS, class Visit> DEVICE void for_each(int band, Visit visit) const {
        const u32 lane = threadIdx.x % WARP;
        UNROLL for (int down = 0; down < DOWN; down++) {
            if (down * BANDS / DOWN != band) continue;
            UNROLL for (int across = 0; across < ACROSS; across++) {
                const Pack<float, 1> sum = {{sums[down][across]}};
                visit(Left::of_lane(lane / 8), Right::of_lane(lane % 8), Left::of_index(down), Right::of_index(across), sum);
            }
        }
    }
};

template <class Lhs, class Rhs, int ROWS, int COLUMNS, int K> DEVICE auto zero_sums() {
    constexpr bool IS_BF16 = sizeof(typename Lhs::Element) == 2 && sizeof(typename Rhs::Element) == 2;
    if constexpr (HAS_TENSOR_CORES && (IS_BF16 || ALLOW_TF32)) {
        return TensorSums<Lhs, Rhs, ROWS, COLUMNS, K, IS_BF16>();
    } else {
        return FloatSums<Lhs, Rhs, ROWS, COLUMNS, K>();
    }
}
