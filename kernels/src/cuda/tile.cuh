
// A matrix in shared memory, which starts on a multiple of 128 bytes. A row has a power of two of 16-byte chunks.
// The chunks are swizzled, so that none of these meets a bank twice: one chunk of eight neighbouring rows,
// eight neighbouring chunks, four of two neighbouring rows of bf16, and two of four neighbouring rows of floats.
template <class T, int ROWS, int COLUMNS> struct Tile {
    static constexpr int CHUNK = 16 / sizeof(T), CHUNKS = COLUMNS / CHUNK, BYTES = ROWS * COLUMNS * sizeof(T);
        u8* start;
    // The tile lies so many bytes further on. A pipeline moves this and not `start`, which keeps constants out of registers.
    u32 stage = 0;


    DEVICE static u32 swizzle(u32 row) {
        if (CHUNKS <= 2) return row >> 2 & (CHUNKS - 1);
        if (CHUNKS == 4) return (row & 2) | (row >> 2 & 1);
        return sizeof(T) == 2 ? (row & 1) << 2 | (row >> 1 & 3) : (row & 3) << 1 | (row >> 2 & 1);
    }

    DEVICE static u32 offset(u32 row, u32 column) { return (row * CHUNKS + (column / CHUNK ^ swizzle(row))) * 16 + column % CHUNK * sizeof(T); }

    // The element `down` and `right` of another, whose row and column have no bit in common with those. The swizzle is
    // linear in the bits, so constant distances then cost at most one instruction, which the compiler cannot see by itself.
    DEVICE T* at(u32 row, u32 column, u32 down = 0, u32 right = 0) const {
        constexpr u32 SWIZZLED = 7 * 16;
        const u32 further = offset(down, right);
        return reinterpret_cast<T*>(start + ((stage + offset(row, column)) ^ (further & SWIZZLED)) + (further & ~SWIZZLED));
    }
};

// One factor of a matmul in shared memory: SIDE of its rows or columns, by K terms. A row of the tile runs along K if
// IS_K_MAJOR, and along the side otherwise.
template <class T, int SIDE, int K, bool IS_K_MAJOR> struct Factor {
    typedef T Element;
    typedef Tile<T, IS_K_MAJOR ? SIDE : K, IS_K_MAJOR ? K : SIDE> Stored;
    static constexpr bool K_MAJOR = IS_K_MAJOR;
    Stored tile;

        DEVICE T* at(u32 side, u32 k, u32 more_side = 0, u32 more_k = 0) const {
        return IS_K_MAJOR ? tile.at(side, k, more_side, more_k) : tile.at(k, side, more_k, more_side);
    }

    // The warp's fragment of 16 positions, `more` beyond `side`, by one `mma`'s terms from `k` on: 16 in bf16, or 8 in TF32.
    // As a left operand the four words are one fragment. As a right one they are two of 8 positions each.
    template <bool IS_BF16, bool IS_RHS> DEVICE void load(u32 (&words)[4], u32 side, u32 more, u32 k) const {
        constexpr u32 HALF = IS_BF16 ? 8 : 4;
        const u32 lane = threadIdx.x % WARP;
        const auto side_of = [](u32 word) { return 8 * (IS_RHS ? word / 2 : word % 2); };
        const auto k_of = [](u32 word) { return HALF * (IS_RHS ? word % 2 : word / 2); };
        if constexpr (IS_BF16 || (IS_K_MAJOR && sizeof(T) == 4)) {
            const u32 word = lane / 8, row = lane % 8;
            load_matrices<!IS_K_MAJOR>(words, at(side + side_of(word) + (IS_K_MAJOR ? row : 0), k_of(word) + (IS_K_MAJOR ? 0 : row), more, k));
        } else {
            UNROLL for (u32 word = 0; word < 4; word++) words[word] = __float_as_uint(*at(side + lane / 4, lane % 4, more + side_of(word), k + k_of(word)));
        }
        if constexpr (!IS_BF16 && sizeof(T) == 4) {
            UNROLL for (u32 word = 0; word < 4; word++) words[word] = round_to_tf32(__uint_as_float(words[word]));
        }
    }
};

// Adds the product of a left fragment and two right ones, as `Factor::load` gives them, to two neighbouring fragments
// of sums. Part `p` of such a fragment is in row `lane / 4 + p / 2 * 8` and column `lane % 4 * 2 + p % 2`.
template <bool IS_BF16> DEVICE void multiply_fragments(float (&first)[4], float (&second)[4], const u32 (&lhs)[4], const u32 (&rhs)[4]) {
    const u32 halves[2][2] = {{rhs[0], rhs[1]}, {rhs[2], rhs[3]}};
    if constexpr (IS_BF16) {
        multiply_bf16(first, lhs, halves[0]);
        multiply_bf16(second, lhs, halves[1]);
    } else {
        multiply_tf32(first, lhs, halves[0]);
        multiply_tf32(second, lhs, halves[1]);
    }
}
