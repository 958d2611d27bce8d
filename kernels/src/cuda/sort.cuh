
// A stable sort of rows that keeps their first `count` elements: a bitonic sort of chunks, and then merges of runs.
namespace sorting {

// An element is a key above its position, so no two of a row are equal.
typedef u64 Ranked;

// A NaN is the largest, and the two zeros are equal.
DEVICE u32 key_of(float x) {
    const u32 bits = __float_as_uint(x), magnitude = bits & 0x7fffffffu;
    return magnitude > 0x7f800000u ? 0xffffffffu : bits >> 31 ? 0x80000000u - magnitude : 0x80000000u + magnitude;
}
DEVICE u32 key_of(int x) { return u32(x) ^ 0x80000000u; }
DEVICE u32 key_of(u32 x) { return x; }

// Sorts each CHUNK of a row. A block has ELEMENTS of them, from several rows if those are short. Both are powers of two.
template <int CHUNK, int ELEMENTS, bool IS_DESCENDING, class T, class Index>
DEVICE void sort_chunks(u8* shared, const T* source, Index row_stride, Ranked* target, Index rows, Index length, Index count) {
    Ranked* elements = reinterpret_cast<Ranked*>(shared);
    const Index chunks = (length + CHUNK - 1) / CHUNK, first = Index(blockIdx.x) * (ELEMENTS / CHUNK);
    if (first >= rows * chunks) return;
    const auto for_each = [&](auto visit) {
        NO_UNROLL for (int at = threadIdx.x; at < ELEMENTS; at += THREADS) {
            const Index chunk = first + at / CHUNK, row = chunk / chunks, position = chunk % chunks * CHUNK + at % CHUNK;
            visit(at, row, position, row < rows && position < length);
        }
    };
    for_each([&](int at, Index row, Index position, bool is_there) {
        const u32 key = is_there ? key_of(load_readonly(source + (row * row_stride + position))) : 0;
        elements[at] = is_there ? Ranked(IS_DESCENDING ? ~key : key) << 32 | u32(position) : ~Ranked(0);
    });
    __syncthreads();
    NO_UNROLL for (int widest = 1; widest < CHUNK; widest *= 2) {
        NO_UNROLL for (int half = widest; half > 0; half /= 2) {
            for (int pair = threadIdx.x; pair < ELEMENTS / 2; pair += THREADS) {
                // The first exchange of a level meets the second run backwards, so each puts the lesser first.
                const int one = 2 * pair - (pair & (half - 1)), other = one ^ (half == widest ? 2 * half - 1 : half);
                const Ranked early = elements[one], late = elements[other];
                if (late < early) elements[one] = late, elements[other] = early;
            }
            __syncthreads();
        }
    }
    for_each([&](int at, Index row, Index position, bool is_there) {
        if (is_there && at % CHUNK < count) target[row * length + position] = elements[at];
    });
}

// Merges pairs of sorted runs, of which only the first `count` elements exist. A thread finds one element's rank.
template <class Index> DEVICE void merge_runs(const Ranked* source, Ranked* target, Index rows, Index length, Index run, Index count) {
    const Index kept = minimum(run, count), runs = (length + run - 1) / run, thread = Index(blockIdx.x) * THREADS + threadIdx.x;
    const Index within = thread % kept, own = thread / kept % runs, row = thread / kept / runs;
    if (row >= rows || own * run + within >= length) return;
    const Ranked element = load_readonly(source + (row * length + own * run + within));
    Index low = 0, high = (own ^ 1) < runs ? minimum(kept, length - (own ^ 1) * run) : 0;
    NO_UNROLL while (low < high) {
        const Index middle = (low + high) / 2;
        if (load_readonly(source + (row * length + (own ^ 1) * run + middle)) < element) low = middle + 1;
        else high = middle;
    }
    if (within + low < count) target[row * length + (own & ~Index(1)) * run + within + low] = element;
}

}  // namespace sorting
