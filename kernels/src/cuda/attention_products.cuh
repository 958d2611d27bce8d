
// The two products that a warp makes in attention, each in bf16, in TF32 and with FFMA.
namespace flash {

enum class Unit { BF16, TF32, FFMA };

// What fits in shared memory: the block's own rows and whole rows of the other side, only the latter, or only the
// columns of those that the block's results have.
enum class Residence { BOTH, OTHER, SLICE };

DEVICE int lane() { return threadIdx.x % WARP; }
// A row of fragments belongs to a quad of lanes.
DEVICE int quad() { return lane() / 4; }
DEVICE int quad_lane() { return threadIdx.x % 4; }

// A warp's STRIPS of 16 rows by COLUMNS, as `mma` leaves them. A lane has ROWS by EACH of the elements.
template <int STRIPS, int COLUMNS> struct Fragments {
    static constexpr int ROWS = 2 * STRIPS, EACH = COLUMNS / 4;
    float of[STRIPS][COLUMNS / 8][4];

    DEVICE float& at(int row, int part) { return of[row / 2][part / 2][row % 2 * 2 + part % 2]; }
    DEVICE float at(int row, int part) const { return of[row / 2][part / 2][row % 2 * 2 + part % 2]; }
};

// Where a lane's element lies among its warp's.
DEVICE int row_of(int row) { return 8 * row + quad(); }
DEVICE int column_offset(int part) { return part / 2 * 8 + part % 2; }
DEVICE int column_of(int part) { return column_offset(part) + 2 * quad_lane(); }

// A block owns OWNED rows of one side, queries or keys, and takes the other side STEP rows at a time. Each warp has STRIPS
// of 16 of the owned rows, and SLICE columns of their results.
template <class T, int STRIPS, int STEP, int SLICE, Residence RESIDENCE> struct Products {
    static constexpr int WARP_ROWS = 16 * STRIPS, OWNED = THREADS / WARP * WARP_ROWS;
    // TF32 holds every bf16, so it serves where `ldmatrix` cannot load both factors.
    static constexpr Unit UNIT = !HAS_TENSOR_CORES || (sizeof(T) == 4 && !ALLOW_TF32) ? Unit::FFMA
                                 : sizeof(T) == 2 && RESIDENCE == Residence::BOTH     ? Unit::BF16
                                                                                      : Unit::TF32;
    static constexpr bool ROUNDS = UNIT == Unit::TF32 && sizeof(T) == 4;
    template <int WIDTH> static constexpr int SLICED = ROUNDED_UP<(WIDTH < SLICE ? WIDTH : SLICE), 16>;

    template <int WIDTH> using OwnedTile = Staged<T, OWNED, SLICED<WIDTH>, RESIDENCE == Residence::BOTH, ROUNDS>;
    template <int WIDTH, bool IS_SUMMED> using OtherTile = Staged<T, STEP, SLICED<WIDTH>, IS_SUMMED || RESIDENCE != Residence::SLICE, ROUNDS>;
    typedef Fragments<STRIPS, STEP> Scores;
    template <int WIDTH> using Sums = Fragments<STRIPS, SLICED<WIDTH>>;

    DEVICE static int first_warp_row() { return threadIdx.x / WARP * WARP_ROWS; }

    // A factor of `dots`: the tile if it has whole rows, and otherwise the rows that it would have had.
    template <bool IS_OWNED, class Tiled, class Source, class Index> DEVICE static auto factor(Tiled tile, Source head, Index first) {
        if constexpr (IS_OWNED ? RESIDENCE == Residence::BOTH : RESIDENCE != Residence::SLICE) {
            return tile;
        } else {
            return Unstaged<Source, Index, ROUNDS>{head, first, 0};
        }
    }

    // Each of the warp's owned rows times each of the step's other rows.
    template <int WIDTH, class Owned, class Other> DEVICE static Scores dots(Owned owned, Other other) {
        Scores sums = {};
        if constexpr (UNIT == Unit::FFMA) {
            const auto lefts = owned.from(first_warp_row() + quad(), 0);
            const auto rights = other.from(2 * quad_lane(), 0);
            NO_UNROLL for (int k = 0; k < WIDTH; k += 4) {
                float left[Scores::ROWS][4], right[4];
                UNROLL for (int row = 0; row < Scores::ROWS; row++) lefts.template load<4>(left[row], 8 * row, k);
                UNROLL for (int part = 0; part < Scores::EACH; part++) {
                    rights.template load<4>(right, column_offset(part), k);
                    UNROLL for (int term = 0; term < 4; term++) {
                        UNROLL for (int row = 0; row < Scores::ROWS; row++) sums.at(row, part) = fmaf(left[row][term], right[term], sums.at(row, part));
                    }
                }
            }
        } else if constexpr (RESIDENCE == Residence::BOTH) {
            constexpr int CHUNK = Owned::CHUNK;
            const auto lefts = owned.from(first_warp_row() + lane() % 16, lane() / 16 * CHUNK);
            const auto rights = other.from(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2 * CHUNK);
            UNROLL for (int k = 0; k < WIDTH; k += 2 * CHUNK) {
                u32 left[STRIPS][4], right[4];
                UNROLL for (int strip = 0; strip < STRIPS; strip++) load_matrices<false>(left[strip], lefts.at(16 * strip, k));
                UNROLL for (int pair = 0; pair < STEP / 16; pair++) {
                    load_matrices<false>(right, rights.at(16 * pair, k));
                    UNROLL for (int strip = 0; strip < STRIPS; strip++) multiply(sums, strip, pair, left[strip], right);
                }
            }
        } else {
            // A sum's terms may come in any order, so a lane takes two neighbours, and a quad takes a sector.
            const auto lefts = owned.from(first_warp_row() + quad(), 2 * quad_lane());
            const auto rights = other.from(quad(), 2 * quad_lane());
            NO_UNROLL for (int first = 0; first < WIDTH; first += 32) {
                UNROLL for (int k = 0; k < (WIDTH < 32 ? WIDTH : 32); k += 8) {
                    if (WIDTH % 32 != 0 && first + k >= WIDTH) break;
                    float left[Scores::ROWS][2], right[4];
                    UNROLL for (int row = 0; row < Scores::ROWS; row++) lefts.template load<2>(left[row], 8 * row, first + k);
                    UNROLL for (int pair = 0; pair < STEP / 16; pair++) {
                        UNROLL for (int half = 0; half < 2; half++) rights.template load<2>(right + 2 * half, 16 * pair + 8 * half, first + k);
                        UNROLL for (int strip = 0; strip < STRIPS; strip++) {
                            u32 lhs[4], rhs[4];
                            UNROLL for (int word = 0; word < 4; word++) {
                                lhs[word] = __float_as_uint(left[2 * strip + word % 2][word / 2]);
                                rhs[word] = __float_as_uint(right[word]);
                            }
                            multiply(sums, strip, pair, lhs, rhs);
                        }
                    }
                }
            }
        }
        return sums;
    }

    // Adds `weights` times the rows of `other` to `sums`, whose columns are in the order that `store` expects. A row that
    // is hidden from a whole strip is left out of it, since its weights of zero would not stop a NaN.
    template <int COLUMNS, class Other, class Window>
    DEVICE static void accumulate(Fragments<STRIPS, COLUMNS>& sums, const Scores& weights, Other other, Window window) {
        if constexpr (UNIT == Unit::FFMA) {
            // The lanes of a quad take each other's weights in turn, and each has four neighbours of every 16 columns.
            NO_UNROLL for (int turn = 0; turn < 4; turn++) {
                const int first = 2 * (quad_lane() ^ turn);
                const auto rights = other.from(first, 4 * quad_lane());
                UNROLL for (int part = 0; part < Scores::EACH; part++) {
                    const int further = column_offset(part);
                    float left[Scores::ROWS], right[COLUMNS / 4];
                    UNROLL for (int row = 0; row < Scores::ROWS; row++) left[row] = __shfl_xor_sync(0xffffffffu, weights.at(row, part), turn);
                    UNROLL for (int column = 0; column < COLUMNS; column += 16) rights.template load<4>(right + column / 4, further, column);
                    UNROLL for (int row = 0; row < Scores::ROWS; row++) {
                        if (!window.reaches(row / 2, first, further)) continue;
                        UNROLL for (int column = 0; column < COLUMNS / 4; column++) sums.at(row, column) = fmaf(left[row], right[column], sums.at(row, column));
                    }
                }
            }
        } else {
            // A lane's weights are the terms of its left fragments as they are. In TF32 that reorders the terms.
            constexpr int TERMS = UNIT == Unit::BF16 ? 16 : 8;
            // In TF32 two fragments take turns of four columns, which keeps their loads in different banks.
            const auto rights = UNIT == Unit::BF16 ? other.from(lane() % 16, lane() / 16 * 8) : other.from(2 * quad_lane(), quad() / 4 * 8 + quad() % 4);
            UNROLL for (int k = 0; k < STEP; k += TERMS) {
                u32 left[STRIPS][4], right[4];
                UNROLL for (int row = 0; row < Scores::ROWS; row++) {
                    UNROLL for (int half = 0; half < 2; half++) {
                        u32& word = left[row / 2][row % 2 + 2 * half];
                        if constexpr (UNIT == Unit::BF16) {
                            word = pack_bf16(weights.at(row, k / 4 + 2 * half), weights.at(row, k / 4 + 2 * half + 1));
                        } else {
                            word = round_to_tf32(weights.at(row, k / 4 + half));
                        }
                    }
                }
                UNROLL for (int pair = 0; pair < COLUMNS / 16; pair++) {
                    if constexpr (UNIT == Unit::BF16) {
                        load_matrices<true>(right, rights.at(k, 16 * pair));
                    } else {
                        UNROLL for (int word = 0; word < 4; word++) right[word] = __float_as_uint(*rights.at(k + word % 2, 16 * pair + word / 2 * 4));
                    }
                    UNROLL for (int strip = 0; strip < STRIPS; strip++) {
                        u32 reaching[4];
                        UNROLL for (int word = 0; word < 4; word++) {
                            const int term = k + word % 2 * (UNIT == Unit::BF16 ? 8 : 1);
                            const u32 low = window.reaches(strip, 2 * quad_lane(), term) ? 0xffffu : 0u;
                            const u32 high = window.reaches(strip, 2 * quad_lane(), term + (UNIT == Unit::BF16)) ? 0xffff0000u : 0u;
                            reaching[word] = right[word] & (low | high);
                        }
                        multiply(sums, strip, pair, left[strip], reaching);
                    }
                }
            }
        }
    }

    // Writes one of this lane's rows of `sums`, times `factor`. A quad writes 16 neighbouring columns at a time.
    template <int COLUMNS, class Target, class Index>
    DEVICE static void store(const Fragments<STRIPS, COLUMNS>& sums, int row, float factor, Target target, Index first_row, Index first_column) {
        const bool is_odd = quad_lane() % 2;
        const int offset = UNIT == Unit::BF16 ? 8 * is_odd + quad_lane() / 2 * 4 : 4 * quad_lane();
        UNROLL for (int pair = 0; pair < COLUMNS / 16; pair++) {
            float values[4];
            UNROLL for (int part = 0; part < 2; part++) {
                const float first = sums.at(row, 4 * pair + part), second = sums.at(row, 4 * pair + 2 + part);
                values[part] = first, values[2 + part] = second;
                if constexpr (UNIT != Unit::FFMA) {
                    // An even lane gets four columns of the first fragment, and its neighbour four of the second.
                    const float traded = __shfl_xor_sync(0xffffffffu, is_odd ? first : second, 1);
                    values[part] = is_odd ? traded : first, values[2 + part] = is_odd ? second : traded;
                }
            }
            target.template store<4>(values, factor, first_row + first_warp_row() + row_of(row), first_column + 16 * pair + offset);
        }
    }

    // `exp(x * unit - rest)`. Beside the rounding of tensor cores, the error of the quick way is nothing.
    DEVICE static float power(float x, float unit, float rest) {
        constexpr float LOG2_E = 1.44269504f;
        if constexpr (UNIT == Unit::FFMA) return expf(x * unit - rest);
        else return approximate_exp2(fmaf(x, unit * LOG2_E, -rest * LOG2_E));
    }

    template <int COLUMNS> DEVICE static void multiply(Fragments<STRIPS, COLUMNS>& sums, int strip, int pair, const u32 (&lhs)[4], const u32 (&rhs)[4]) {
        multiply_fragments<UNIT == Unit::BF16>(sums.of[strip][2 * pair], sums.of[strip][2 * pair + 1], lhs, rhs);
    }
};

}  // namespace flash
