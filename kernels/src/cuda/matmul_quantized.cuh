// A quantised weight as a matmul's right operand. Each column is a line, with dense words of codes and a scale for each GROUP.
template <int BITS, class Index> struct Quantized : Reading<true, 8, false, false> {
    // It reaches shared memory in this type.
    typedef bf16 Element;
    static constexpr int IN_A_WORD = 32 / BITS;
    const u32* codes;
    const bf16* scales;
    // From one line to the next.
    Index words, groups;

    // Code `k` of a word. In the low bits of 2^23 it is a float already, which saves a slow conversion.
    DEVICE static float code(u32 word, int k) {
        const u32 biased = word >> (k % 4 * 8 + (BITS == 4 ? k & 4 : 0)) & (1u << BITS) - 1;
        return __uint_as_float(biased | 0x4b000000u) - (8388608.0f + (1 << (BITS - 1)));
    }

    // The `offset` is the position itself, and `y` says whether that exists.
    DEVICE Coordinates<Index> of_side(Extent<Index> sides) const { return {sides.first, sides.first < sides.end, 0}; }
    DEVICE Coordinates<Index> of_k(Extent<Index> terms) const { return of_side(terms); }

    DEVICE void copy(bf16* target, Coordinates<Index> side, Coordinates<Index> k, Index, Index) const {
        Pack<u32, 4> pairs = {};
        if (side.y & k.y) {
            const auto pack = read(as_pack<8 / IN_A_WORD>(codes + (side.offset * words + k.offset / IN_A_WORD)));
            const float scale = read(scales + (side.offset * groups + k.offset / GROUP));
            UNROLL for (int term = 0; term < 8; term += 2) {
                const u32 word = pack.of[term / IN_A_WORD];
                pairs.of[term / 2] = pack_bf16(code(word, term) * scale, code(word, term + 1) * scale);
            }
        }
        *reinterpret_cast<Pack<u32, 4>*>(target) = pairs;
    }
};

// As the other `multiply_thin`, for dense rows of bf16. Each warp has its own lines, and each lane takes whole groups of them.
template <int ROWS, int COLUMNS, class Finish, class Index, class Lhs, int BITS, class Epilogue>
DEVICE void multiply_thin(u8* shared, Index rows, Extent<Index> columns, Extent<Index> terms, Lhs lhs, Quantized<BITS, Index> rhs, Epilogue epilogue) {
    constexpr int OWNED = COLUMNS * WARP / THREADS, PACKS = BITS / 4, IN_A_WORD = 32 / BITS;
    const u32 first_owned = threadIdx.x / WARP * OWNED, lane = threadIdx.x % WARP;

    float sums[ROWS][OWNED] = {};
    NO_UNROLL for (Index k = Index(lane * GROUP); k < terms.end; k += WARP * GROUP) {
        Pack<u32, 4> words[OWNED][PACKS];
        float scales[OWNED];
        UNROLL for (int owned = 0; owned < OWNED; owned++) {
            const Index line = minimum<Index>(columns.first + Index(first_owned + owned), columns.end - 1);
            UNROLL for (int pack = 0; pack < PACKS; pack++) words[owned][pack] = read(as_pack<4>(rhs.codes + (line * rhs.words + k / IN_A_WORD)) + pack);
            scales[owned] = read(rhs.scales + (line * rhs.groups + k / GROUP));
        }
        float parts[ROWS][OWNED] = {};
        UNROLL for (int first = 0; first < GROUP; first += 8) {
            float codes[OWNED][8];
            UNROLL for (int at = 0; at < OWNED * 8; at++) {
                const int word = (first + at % 8) / IN_A_WORD;
                codes[at / 8][at % 8] = rhs.code(words[at / 8][word / 4].of[word % 4], at % 8);
            }
            UNROLL for (int row = 0; row < ROWS; row++) {
                if (row >= rows) break;
                const auto left = read(as_pack<8>(lhs.start + (lhs.along_side(row).offset + k + first)));
                UNROLL for (int at = 0; at < OWNED * 8; at++) parts[row][at / 8] = fmaf(left.of[at % 8], codes[at / 8][at % 8], parts[row][at / 8]);
            }
        }
        UNROLL for (int at = 0; at < ROWS * OWNED; at++) {
            float& sum = sums[at / OWNED][at % OWNED];
            sum = fmaf(parts[at / OWNED][at % OWNED], scales[at % OWNED], sum);
        }
    }

    const typename Finish::template Staged<THIN_ROWS, COLUMNS> staged = {{shared}};
    // The last strip's epilogue may still be reading.
    __syncthreads();
    UNROLL for (int row = 0; row < ROWS; row++) {
        if (row >= rows) break;
        UNROLL for (int owned = 0; owned < OWNED; owned++) {
            const float sum = team_reduce<WARP, 1>(sums[row][owned], nullptr, [](float a, float b) { return a + b; });
            if (lane == 0) *staged.at(row, first_owned + owned) = sum;
        }
    }
    __syncthreads();
    Finish::run(staged, [](u32 row) { return row; }, Extent<Index>{0, rows}, columns, epilogue);
}
