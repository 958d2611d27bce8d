
// Attention of a few queries to many keys, as in decoding. One kernel shares each head's keys among blocks, and a second
// merges their parts. Memory limits both, so they read it straight into registers and use no tensor cores.
namespace flash {

// An online softmax of one query. A TEAM of lanes holds it, each with EACH of the columns. Teams are merged through
// records, which have the sums in the lanes' order, and then a sector with the largest score and the total.
template <int TEAM, int EACH> struct Running {
    static constexpr int TEAMS = THREADS / TEAM, RECORD = TEAM * EACH + 8;
    // So many keys or records are loaded before the first is used.
    static constexpr int BATCH = 4;
    float largest = minus_infinity(), total = 0.0f, sums[EACH] = {};

    DEVICE static int team() { return threadIdx.x / TEAM; }
    DEVICE static int member() { return threadIdx.x % TEAM; }

    // Adds rows with weights of `exp(score)`. Each stands for `totals` such weights.
    DEVICE void add(const float (&scores)[BATCH], const float (&totals)[BATCH], const float (&rows)[BATCH][EACH]) {
        float most = largest;
        UNROLL for (const float score : scores) most = fmaxf(most, score);
        const float shift = most == minus_infinity() ? 0.0f : most, factor = expf(largest - shift);
        largest = most;
        total *= factor;
        UNROLL for (float& sum : sums) sum *= factor;
        UNROLL for (int row = 0; row < BATCH; row++) {
            const float weight = expf(scores[row] - shift);
            total = fmaf(weight, totals[row], total);
            UNROLL for (int part = 0; part < EACH; part++) sums[part] = fmaf(weight, rows[row][part], sums[part]);
        }
    }

    // Adds every `step`th of the records from `first` to `end`.
    DEVICE void add_records(const float* records, int first, int end, int step) {
        NO_UNROLL for (; first < end; first += BATCH * step) {
            float scores[BATCH], totals[BATCH], rows[BATCH][EACH];
            UNROLL for (int row = 0; row < BATCH; row++) {
                const auto* record = reinterpret_cast<const Pack<float, 4>*>(records + (first + row * step) * RECORD);
                const bool is_there = first + row * step < end;
                Pack<float, 4> pack = {{minus_infinity()}};
                if (is_there) pack = record[TEAM * EACH / 4];
                scores[row] = pack.of[0], totals[row] = pack.of[1];
                UNROLL for (int first_part = 0; first_part < EACH; first_part += 4) {
                    pack = {};
                    if (is_there) pack = record[first_part / 4 * TEAM + member()];
                    UNROLL for (int part = 0; part < 4; part++) rows[row][first_part + part] = pack.of[part];
                }
            }
            add(scores, totals, rows);
        }
    }

    DEVICE void write(float* target) const {
        auto* record = reinterpret_cast<Pack<float, 4>*>(target);
        Pack<float, 4> pack;
        UNROLL for (int first_part = 0; first_part < EACH; first_part += 4) {
            UNROLL for (int part = 0; part < 4; part++) pack.of[part] = sums[first_part + part];
            record[first_part / 4 * TEAM + member()] = pack;
        }
        pack.of[0] = largest, pack.of[1] = total;
        if (member() < 2) record[TEAM * EACH / 4 + member()] = pack;
    }

    // Where this lane's columns from `part` on lie. It has 16 bytes at a time.
    template <class T> DEVICE static int column_of(int part) { return part * TEAM + member() * int(16 / sizeof(T)); }

    template <class T, class Index, bool IS_ALIGNED> DEVICE static void load(float (&values)[EACH], Head<T, Index, IS_ALIGNED> head, Index row) {
        UNROLL for (int part = 0; part < EACH; part += 16 / sizeof(T)) head.template load<16 / sizeof(T)>(values + part, row, column_of<T>(part));
    }
};

// The visible keys of each head, in `count` parts. Both kernels work that out from the call's sizes.
template <class Index> struct Parts {
    Index end, length, count;

    template <int TEAMS, class A> DEVICE static Parts of(const A& a, Index blocks) {
        const Index end = a.visible(a.queries), most = blocks / (a.batches * a.key_heads);
        const Index length = ((end + most - 1) / most + TEAMS - 1) / TEAMS * TEAMS;
        return {end, length, (end + length - 1) / length};
    }
};

// Writes a record for each batch, head, query and part. A key head's rows are the queries of its group, and ROWS of them
// share each load of a key.
template <int TEAM, int EACH, int ROWS, int BLOCKS, int SHARED_BYTES, class A>
DEVICE void attend_to_part(u8* shared, const A& a, float* records, typename A::Index block) {
    typedef typename A::Index Index;
    typedef Running<TEAM, EACH> R;
    static_assert(ROWS * R::TEAMS * R::RECORD * 4 <= SHARED_BYTES, "too little shared memory");
    const auto parts = Parts<Index>::template of<R::TEAMS>(a, BLOCKS);
    const Index part = block % parts.count, batch = block / parts.count / a.key_heads, key_head = block / parts.count % a.key_heads;
    if (batch >= a.batches) return;
    const Index first = part * parts.length, end = minimum(first + parts.length, parts.end), rows = a.group() * a.queries;
    const auto keys = a.key.of(batch, key_head, end, a.width), values = a.value.of(batch, key_head, end, a.value_width);
    float* by_team = reinterpret_cast<float*>(shared);

    NO_UNROLL for (Index first_row = 0; first_row < rows; first_row += ROWS) {
        R running[ROWS];
        float queries[ROWS][EACH] = {};
        int query_of[ROWS];
        Index head_of[ROWS];
        UNROLL for (int row = 0; row < ROWS; row++) {
            query_of[row] = u32(first_row + row) % u32(a.queries), head_of[row] = key_head * a.group() + u32(first_row + row) / u32(a.queries);
            if (first_row + row < rows) R::load(queries[row], a.query.of(batch, head_of[row], a.queries, a.width), Index(query_of[row]));
        }
        NO_UNROLL for (Index first_key = first; first_key < end; first_key += R::BATCH * R::TEAMS) {
            const auto key_of = [&](int turn) { return first_key + turn * R::TEAMS + R::team(); };
            float key_rows[R::BATCH][EACH] = {}, value_rows[R::BATCH][EACH] = {};
            UNROLL for (int turn = 0; turn < R::BATCH; turn++) {
                if (key_of(turn) < end) R::load(key_rows[turn], keys, key_of(turn)), R::load(value_rows[turn], values, key_of(turn));
            }
            UNROLL for (int row = 0; row < ROWS; row++) {
                if (first_row + row >= rows) break;
                float scores[R::BATCH], ones[R::BATCH];
                UNROLL for (int turn = 0; turn < R::BATCH; turn++) {
                    float dot = 0.0f, bias = 0.0f;
                    UNROLL for (int term = 0; term < EACH; term++) dot = fmaf(queries[row][term], key_rows[turn][term], dot);
                    UNROLL for (int distance = TEAM / 2; distance > 0; distance /= 2) dot += __shfl_xor_sync(0xffffffffu, dot, distance);
                    if constexpr (A::MASK != Mask::NONE) a.mask.of(batch, head_of[row], a.queries, end).template load<1>(&bias, query_of[row], key_of(turn));
                    scores[turn] = key_of(turn) < minimum(a.visible(query_of[row] + 1), end) ? fmaf(dot, a.scale, bias) : minus_infinity();
                    ones[turn] = 1.0f;
                }
                running[row].add(scores, ones, value_rows);
            }
        }

        if (first_row > 0) __syncthreads();
        UNROLL for (int row = 0; row < ROWS; row++) {
            if (first_row + row < rows) running[row].write(by_team + (row * R::TEAMS + R::team()) * R::RECORD);
        }
        __syncthreads();
        NO_UNROLL for (int row = R::team(); row < ROWS && first_row + row < rows; row += R::TEAMS) {
            R merged;
            merged.add_records(by_team + row * R::TEAMS * R::RECORD, 0, R::TEAMS, 1);
            merged.write(records + (((batch * a.key_heads + key_head) * rows + first_row + row) * parts.count + part) * R::RECORD);
        }
    }
}

// A block merges the records of one query, always in the same order. BLOCKS are those that wrote them.
template <int TEAM, int EACH, int BLOCKS, int SHARED_BYTES, class A>
DEVICE void attend_by_merging(u8* shared, const A& a, const float* records, typename A::Index block) {
    typedef typename A::Index Index;
    typedef typename A::Element T;
    typedef Running<TEAM, EACH> R;
    static_assert(R::TEAMS * R::RECORD * 4 <= SHARED_BYTES, "too little shared memory");
    const Index query = block % a.queries, head = block / a.queries % a.heads, batch = block / a.queries / a.heads;
    if (batch >= a.batches) return;
    const Index count = Parts<Index>::template of<R::TEAMS>(a, BLOCKS).count;
    float* by_team = reinterpret_cast<float*>(shared);
    R of_team, merged;
    of_team.add_records(records + block * count * R::RECORD, R::team(), count, R::TEAMS);
    of_team.write(by_team + R::team() * R::RECORD);
    __syncthreads();
    if (R::team() > 0) return;
    merged.add_records(by_team, 0, R::TEAMS, 1);
    const float factor = merged.total == 0.0f ? 0.0f : 1.0f / merged.total;
    constexpr int LOADED = 16 / sizeof(T), STORED = 16 / sizeof(typename A::Output);
    UNROLL for (int part = 0; part < EACH; part += STORED) {
        const int column = R::template column_of<T>(part / LOADED * LOADED) + part % LOADED;
        a.output.of(batch, head, a.queries, a.value_width).template store<STORED>(merged.sums + part, factor, query, column);
    }
}

}  // namespace flash
