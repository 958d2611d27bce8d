
// Attention's tensors, and how they move between global memory, shared memory and registers.
namespace flash {

template <int N, int MULTIPLE> constexpr int ROUNDED_UP = (N + MULTIPLE - 1) / MULTIPLE * MULTIPLE;
template <int N, int LEAST> constexpr int POWER_OF_TWO = N <= LEAST ? LEAST : N <= 2 * LEAST ? 2 * LEAST : N <= 4 * LEAST ? 4 * LEAST : 8 * LEAST;

DEVICE float minus_infinity() { return __uint_as_float(0xff800000u); }

// The first `end` rows of one head. With IS_ALIGNED, each row starts and ends on a multiple of 16 bytes.
template <class T, class Index, bool IS_ALIGNED> struct Head {
    const T* data;
    Index stride, end, width;

    DEVICE const T* at(Index row, Index column) const { return data + (row * stride + column); }

    // Columns beyond the width give zeros, and rows beyond the end repeat the last.
    template <int COUNT> DEVICE void load(float* values, Index row, Index column) const {
        const T* source = at(minimum(row, end - 1), column);
        Pack<T, COUNT> pack = {};
        if constexpr (IS_ALIGNED) {
            if (column < width) pack = load_readonly(as_pack<COUNT>(source));
        } else {
            UNROLL for (int part = 0; part < COUNT; part++) {
                if (column + part < width) pack.of[part] = load_readonly(source + part);
            }
        }
        UNROLL for (int part = 0; part < COUNT; part++) values[part] = pack.of[part];
    }

    // Leaves out what lies beyond the width or the end.
    template <int COUNT> DEVICE void store(const float* values, float factor, Index row, Index column) const {
        if (row >= end || column >= width) return;
        T* target = const_cast<T*>(at(row, column));
        Pack<T, COUNT> pack;
        UNROLL for (int part = 0; part < COUNT; part++) pack.of[part] = values[part] * factor;
        if constexpr (IS_ALIGNED) {
            *as_pack<COUNT>(target) = pack;
        } else {
            UNROLL for (int part = 0; part < COUNT; part++) {
                if (column + part < width) target[part] = pack.of[part];
            }
        }
    }
};

// A tensor of batches, heads and rows, with each row's elements side by side.
template <class T, class Index, bool IS_ALIGNED> struct Rows {
    const T* data;
    Index batch_stride, head_stride, row_stride;
    bool is_present;

    DEVICE Head<T, Index, IS_ALIGNED> of(Index batch, Index head, Index rows, Index width) const {
        return {data + (batch * batch_stride + head * head_stride), row_stride, rows, width};
    }
};

// Keeps the weights at whose positions `uniform` is at least `threshold / 2^32`, and multiplies them by `factor`.
struct Dropout {
    u32 keys[2], threshold;
    float factor;

    DEVICE float at(u32 position) const { return scramble(scramble(position + keys[0]) ^ keys[1]) >= threshold ? factor : 0.0f; }
};

// With PAIRS, every two elements of the mask start on a multiple of 8 bytes.
enum class Mask { NONE, SCALARS, PAIRS };

// The widths are bounds. The fields are those of the CPU's `Attention`. With a SLIDING window, which only the forward pass
// has, a query sees at most so many keys.
template <class T, class I, int WIDTH_BOUND, int VALUE_WIDTH_BOUND, bool ALIGNED, bool CAUSAL, bool DROPS, Mask MASK_KIND, class O = T, int SLIDING = 0>
struct Attention {
    typedef T Element;
    typedef O Output;
    typedef I Index;
    static constexpr int WIDTH = WIDTH_BOUND, VALUE_WIDTH = VALUE_WIDTH_BOUND, WINDOW = SLIDING;
    static constexpr bool IS_CAUSAL = CAUSAL, HAS_DROPOUT = DROPS;
    static constexpr Mask MASK = MASK_KIND;

    Index batches, heads, key_heads, queries, keys, width, value_width;
    float scale;
    Index diagonal;
    Dropout dropout;
    Rows<T, Index, ALIGNED> query, key, value;
    Rows<float, Index, MASK == Mask::PAIRS> mask;
    Rows<O, Index, ALIGNED> output;
    Rows<float, Index, true> log_sum_exp;
    Rows<float, Index, false> delta;
    Rows<T, Index, ALIGNED> query_gradient, key_gradient, value_gradient;

    DEVICE Index group() const { return heads / key_heads; }

    // How many keys the queries before `end` see. A later row of a cache may hold anything, so nothing reads it.
    DEVICE Index visible(Index end) const { return IS_CAUSAL ? minimum(diagonal + minimum(end, queries), keys) : keys; }

    DEVICE Index first_visible(Index query) const { return WINDOW > 0 ? maximum(diagonal + query + 1 - WINDOW, Index(0)) : 0; }
};

// ROWS rows of a head in shared memory, padded with zeros to WIDTH. Without IS_USED it has no memory and copies nothing.
template <class T, int ROWS, int WIDTH, bool IS_USED, bool ROUNDS_TO_TF32> struct Staged {
    static constexpr int COLUMNS = POWER_OF_TWO<WIDTH, 32>, CHUNK = 16 / sizeof(T), BYTES = IS_USED ? ROWS * COLUMNS * sizeof(T) : 0;
    Tile<T, ROWS, COLUMNS> tile;

    // A thread's place in the tile, from which it reaches elements at constant distances.
    struct Cursor {
        Tile<T, ROWS, COLUMNS> tile;
        u32 offset;

        // Within 8 rows and 8 chunks, the distance shares no bit with the cursor's row or column. The swizzle is linear in
        // those bits and ignores the rest, so an address takes one XOR and a constant.
        DEVICE T* at(u32 rows, u32 columns) const {
            const u32 near = tile.offset(rows % 8, columns % (8 * CHUNK));
            return reinterpret_cast<T*>(tile.start + (offset ^ near)) + (rows / 8 * 8 * COLUMNS + columns / (8 * CHUNK) * (8 * CHUNK));
        }

        template <int COUNT> DEVICE void load(float* values, u32 rows, u32 columns) const {
            const Pack<T, COUNT> pack = *as_pack<COUNT>(at(rows, columns));
            UNROLL for (int part = 0; part < COUNT; part++) values[part] = pack.of[part];
        }
    };

    DEVICE Cursor from(u32 row, u32 column) const {
        u32 offset = tile.offset(row, column);
        // Without this the compiler computes every address before the main loop, and each takes a register.
        asm volatile("" : "+r"(offset));
        return {tile, offset};
    }

    // Visits the chunks that this thread copies, or the elements if it cannot copy chunks.
    template <bool IS_ALIGNED, class Visit> DEVICE void for_each_piece(Visit visit) const {
        if constexpr (IS_USED && IS_ALIGNED) {
            constexpr int CHUNKS = COLUMNS / CHUNK, PASS = THREADS / CHUNKS;
            const int row = threadIdx.x / CHUNKS, column = threadIdx.x % CHUNKS * CHUNK;
            if ((WIDTH < COLUMNS && column >= WIDTH) || (ROWS < PASS && row >= ROWS)) return;
            const Cursor cursor = from(row, column);
            UNROLL for (int further = 0; further < ROWS; further += PASS) visit(cursor.at(further, 0), row, column, further);
        } else if constexpr (IS_USED) {
            NO_UNROLL for (u32 element = threadIdx.x; element < ROWS * WIDTH; element += THREADS) {
                visit(tile.at(element / WIDTH, element % WIDTH), element / WIDTH, element % WIDTH, 0);
            }
        }
    }

    // Starts to copy the part of `head` that begins there. Every warp must have finished with the old contents.
    template <class Index, bool IS_ALIGNED> DEVICE void fetch(Head<T, Index, IS_ALIGNED> head, Index first_row, Index first_column) const {
        for_each_piece<IS_ALIGNED>([&](T* target, int row, int column, int further) {
            const bool is_there = further < head.end - first_row - row && column < head.width - first_column;
            const T* source = head.at(first_row + row, first_column + column) + further * head.stride;
            if constexpr (IS_ALIGNED || sizeof(T) == 4) {
                constexpr int PIECE = IS_ALIGNED ? 16 : 4;
                copy_async<PIECE>(target, source, is_there ? PIECE : 0);
            } else {
                *target = is_there ? load_readonly(source) : T();
            }
        });
        commit_copies();
    }

    // Waits for this thread's copies, but for the latest PENDING fetches. Rounding here is a quarter of the work of
    // rounding in each warp that reads the tile.
    template <int PENDING, class Index, bool IS_ALIGNED> DEVICE void receive(Head<T, Index, IS_ALIGNED>) const {
        wait_for_copies<PENDING>();
        if constexpr (ROUNDS_TO_TF32) {
            for_each_piece<IS_ALIGNED>([](T* target, int, int, int) {
                typedef Pack<float, IS_ALIGNED ? 4 : 1> Piece;
                Piece piece = *reinterpret_cast<Piece*>(target);
                UNROLL for (float& element : piece.of) element = __uint_as_float(round_to_tf32(element));
                *reinterpret_cast<Piece*>(target) = piece;
            });
        }
    }

    // Afterwards every warp may read the tile, and has finished what it did before.
    template <class Source> DEVICE void await(Source head) const {
        receive<0>(head);
        __syncthreads();
    }
};

// The rows of a head from `first_row` on, for a product that reads them from global memory as it would a `Staged`.
template <class Source, class Index, bool ROUNDS_TO_TF32> struct Unstaged {
    Source head;
    Index first_row;
    int first_column;

    DEVICE Unstaged from(int row, int column) const { return {head, first_row + row, first_column + column}; }

    template <int COUNT> DEVICE void load(float* values, int rows, int columns) const {
        head.template load<COUNT>(values, first_row + rows, first_column + columns);
        if constexpr (ROUNDS_TO_TF32) {
            UNROLL for (int part = 0; part < COUNT; part++) values[part] = __uint_as_float(round_to_tf32(values[part]));
        }
    }
};

}  // namespace flash
