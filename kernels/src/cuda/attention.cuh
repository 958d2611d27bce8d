
// FlashAttention-2 and its gradients. Scores stay in registers, and while a product reads one tile the other is fetched.
namespace flash {

// Calls `step` with the first row of each tile of the other side, and with whether the tile may have hidden pairs, as
// those between `whole_first` and `whole_end` have not. FFMA takes too long to repay a second copy of the step.
template <class P, int STEP, class Index, class Step> DEVICE void for_each_step(Index first, Index end, Index whole_first, Index whole_end, Step step) {
    NO_UNROLL for (; first < end; first += STEP) {
        if constexpr (P::UNIT != Unit::FFMA) {
            if (first >= whole_first) {
                NO_UNROLL for (; first + STEP <= whole_end; first += STEP) step(first, false);
            }
            if (first >= end) break;
        }
        step(first, true);
    }
}

// The pairs of a warp's rows and a step's columns, in one head. The rows are keys if OWNS_KEYS, and otherwise queries.
template <class A, class P, bool OWNS_KEYS> struct Window {
    typedef typename A::Index Index;
    typedef typename P::Scores Scores;
    const A& a;
    Index batch, head, first_row, first_column;
    bool is_edge;
    // The diagonal meets the first row in column `gap`, and a sliding window starts in `opening`. So many `columns` exist.
    int gap, opening, columns;

    DEVICE Window(const A& a, Index batch, Index head, Index first_owned, Index first_column, bool is_edge)
        : a(a), batch(batch), head(head), first_row(first_owned + P::first_warp_row()), first_column(first_column), is_edge(is_edge) {
        const auto narrowed = [](Index distance) { return int(maximum(minimum(distance, Index(1024)), Index(-1024))); };
        gap = narrowed(first_row - first_column + (OWNS_KEYS ? -a.diagonal : a.diagonal));
        opening = narrowed(first_row - first_column + a.diagonal + 1 - A::WINDOW);
        columns = narrowed((OWNS_KEYS ? a.queries : a.keys) - first_column);
    }

    // Whether a pair that lies so far right of the warp's corner, less how far down, is on the visible side of the
    // diagonal. The distance comes in two parts, so that each test compares one register with a constant.
    DEVICE bool is_causal_pair(int varying, int constant) const {
        return !is_edge || !A::IS_CAUSAL || (OWNS_KEYS ? constant >= gap - varying : constant <= gap - varying);
    }

    DEVICE bool has_column(int part) const { return !is_edge || column_offset(part) < columns - column_of(0); }
    DEVICE bool is_seen(int row, int part) const {
        const int varying = column_of(0) - row_of(0), constant = column_offset(part) - 8 * row;
        return has_column(part) && is_causal_pair(varying, constant) && (A::WINDOW == 0 || !is_edge || constant >= opening - varying);
    }

    // Whether any row of the strip is on the visible side, in column `first + further`.
    DEVICE bool reaches(int strip, int first, int further) const { return is_causal_pair(first, further - 16 * strip - (OWNS_KEYS ? 0 : 15)); }

    // A branch on this also keeps the compiler from putting a product off until after the wait that it should hide.
    DEVICE bool has_rows() const { return first_row < (OWNS_KEYS ? a.keys : a.queries); }

    // Whether the warp has anything to do in this step. On tensor cores the branch would cost more than it saves.
    DEVICE bool is_live() const {
        return P::UNIT != Unit::FFMA || (has_rows() && is_causal_pair(0, OWNS_KEYS ? 4 * Scores::EACH - 1 : 1 - P::WARP_ROWS));
    }

    // Turns dot products into scores. Both directions must round alike, so the compiler gets no choice of whether to fuse.
    DEVICE void scale_and_mask(Scores& dots) const {
        const auto mask = a.mask.of(batch, head, a.queries, a.keys);
        constexpr int COUNT = A::MASK == Mask::PAIRS && !OWNS_KEYS ? 2 : 1;
        UNROLL for (int row = 0; row < Scores::ROWS; row++) {
            const Index owned = minimum(first_row + row_of(row), (OWNS_KEYS ? a.keys : a.queries) - 1), other = first_column + column_of(0);
            UNROLL for (int part = 0; part < Scores::EACH; part += COUNT) {
                Pack<float, COUNT> biases = {};
                if (A::MASK != Mask::NONE && has_column(part)) {
                    const float* source = OWNS_KEYS ? mask.at(other, owned) + column_offset(part) * mask.stride : mask.at(owned, other) + column_offset(part);
                    biases = load_readonly(as_pack<COUNT>(source));
                }
                UNROLL for (int next = 0; next < COUNT; next++) dots.at(row, part + next) = fmaf(dots.at(row, part + next), a.scale, biases.of[next]);
            }
        }
    }

    // What dropout multiplies a weight by.
    DEVICE float dropout(int row, int part) const {
        if constexpr (!A::HAS_DROPOUT) return 1.0f;
        const u32 owned = u32(first_row) + row_of(row), other = u32(first_column) + column_of(part);
        const u32 query = u32(batch * a.heads + head) * u32(a.queries) + (OWNS_KEYS ? other : owned);
        return a.dropout.at(query * u32(a.keys) + (OWNS_KEYS ? owned : other));
    }
};

// The share of one block: a run of a head's rows, and a slice of their results' columns.
template <class Index> struct Share {
    Index batch, head, first_row, first_column;

    // Under a causal mask the last queries and the first keys take longest, so their blocks start first.
    template <int OWNED, int SLICE, int WIDTH, bool OWNS_KEYS> DEVICE static Share of(Index block, Index heads, Index rows) {
        constexpr int SLICES = (WIDTH + SLICE - 1) / SLICE;
        const Index runs = (rows + OWNED - 1) / OWNED, run = block / SLICES % runs, head = block / SLICES / runs;
        return {head / heads, head % heads, (OWNS_KEYS ? run : runs - 1 - run) * OWNED, block % SLICES * SLICE};
    }
};

template <int STRIPS, int STEP, int SLICE, Residence RESIDENCE, int SHARED_BYTES, class A>
DEVICE void attend(u8* shared, const A& a, typename A::Index block) {
    typedef typename A::Index Index;
    typedef Products<typename A::Element, STRIPS, STEP, SLICE, RESIDENCE> P;
    typedef typename P::Scores Scores;
    const auto share = Share<Index>::template of<P::OWNED, SLICE, A::VALUE_WIDTH, false>(block, a.heads, a.queries);
    const Index batch = share.batch, head = share.head, first = share.first_row, end = a.visible(first + P::OWNED), zero = 0;
    if (batch >= a.batches) return;
    const Index start = a.first_visible(first) / STEP * STEP;
    const auto queries = a.query.of(batch, head, a.queries, a.width);
    const auto keys = a.key.of(batch, head / a.group(), end, a.width), values = a.value.of(batch, head / a.group(), end, a.value_width);
    const typename P::template OwnedTile<A::WIDTH> query_tile = {{shared}};
    const typename P::template OtherTile<A::WIDTH, false> key_tile = {{query_tile.tile.start + query_tile.BYTES}};
    const typename P::template OtherTile<A::VALUE_WIDTH, true> value_tile = {{key_tile.tile.start + key_tile.BYTES}};
    static_assert(query_tile.BYTES + key_tile.BYTES + value_tile.BYTES <= SHARED_BYTES, "too little shared memory");
    query_tile.fetch(queries, first, zero);
    key_tile.fetch(keys, start, zero);
    query_tile.template receive<1>(queries);

    // A positive scale does not change which score is the largest, so it can wait for the exponent's own multiplication.
    const bool scales_late = P::UNIT != Unit::FFMA && A::MASK == Mask::NONE && a.scale > 0.0f;
    const float unit = scales_late ? a.scale : 1.0f;
    typename P::template Sums<A::VALUE_WIDTH> sums = {};
    // A lane's totals are of its own columns until the end.
    float largest[Scores::ROWS], totals[Scores::ROWS] = {};
    UNROLL for (float& score : largest) score = minus_infinity();

    for_each_step<P, STEP>(start, end, a.first_visible(first + P::OWNED - 1), a.visible(first + 1), [&](Index first_key, bool is_edge) __attribute__((always_inline)) {
        const Window<A, P, false> window(a, batch, head, first, first_key, is_edge);
        Scores scores = {};
        key_tile.await(keys);
        value_tile.fetch(values, first_key, share.first_column);
        if (window.has_rows()) {
            scores = P::template dots<A::WIDTH>(P::template factor<true>(query_tile, queries, first), P::template factor<false>(key_tile, keys, first_key));
        }
        value_tile.await(values);
        if (first_key + STEP < end) key_tile.fetch(keys, first_key + STEP, zero);
        if (!window.is_live()) return;

        if (!scales_late) window.scale_and_mask(scores);
        UNROLL for (int row = 0; row < Scores::ROWS; row++) {
            // `fmaxf` drops a NaN, but that reaches the total anyway.
            float most = largest[row];
            UNROLL for (int part = 0; part < Scores::EACH; part++) {
                if (!window.is_seen(row, part)) scores.at(row, part) = minus_infinity();
                most = fmaxf(most, scores.at(row, part));
            }
            UNROLL for (int distance = 1; distance < 4; distance *= 2) most = fmaxf(most, __shfl_xor_sync(0xffffffffu, most, distance));
            const float shift = most == minus_infinity() ? 0.0f : most, factor = P::power(largest[row] - shift, unit, 0.0f);
            largest[row] = most;
            totals[row] *= factor;
            UNROLL for (int part = 0; part < sums.EACH; part++) sums.at(row, part) *= factor;
            UNROLL for (int part = 0; part < Scores::EACH; part++) {
                const float weight = P::power(scores.at(row, part) - shift, unit, 0.0f);
                totals[row] += weight;
                scores.at(row, part) = weight * window.dropout(row, part);
            }
        }
        P::accumulate(sums, scores, value_tile, window);
    });

    UNROLL for (int row = 0; row < Scores::ROWS; row++) {
        float total = totals[row];
        UNROLL for (int distance = 1; distance < 4; distance *= 2) total += __shfl_xor_sync(0xffffffffu, total, distance);
        const bool is_fully_masked = total == 0.0f;
        if (a.output.is_present) {
            P::store(sums, row, is_fully_masked ? 0.0f : 1.0f / total, a.output.of(batch, head, a.queries, a.value_width), first, share.first_column);
        }
        if (a.log_sum_exp.is_present && share.first_column == 0 && quad_lane() == 0) {
            const float parts[2] = {is_fully_masked ? -minus_infinity() : largest[row] * unit, is_fully_masked ? 0.0f : logf(total)};
            a.log_sum_exp.of(batch, head, a.queries, 2).template store<2>(parts, 1.0f, first + P::first_warp_row() + row_of(row), 0);
        }
    }
}

// What the gradients need of one query: both parts of its log-sum-exp, and its output times that output's gradient.
struct Saved {
    float largest, rest, delta;

    template <class A, class Index> DEVICE static Saved of(const A& a, Index batch, Index head, Index query) {
        float parts[2], delta;
        a.log_sum_exp.of(batch, head, a.queries, 2).template load<2>(parts, query, 0);
        a.delta.of(batch, head, a.queries, 1).template load<1>(&delta, query, 0);
        return {parts[0], parts[1], delta};
    }

    DEVICE Saved of_lane(int source) const {
        return {__shfl_sync(0xffffffffu, largest, source), __shfl_sync(0xffffffffu, rest, source), __shfl_sync(0xffffffffu, delta, source)};
    }

    // Turns a pair's score into its weight after dropout, and that weight's gradient into the score's.
    template <class P, class Pairs> DEVICE void weigh(const Pairs& window, int row, int part, float& score, float& slope) const {
        const float weight = P::power(score - largest, 1.0f, rest), dropout = window.dropout(row, part);
        slope = window.is_seen(row, part) ? weight * (slope * dropout - delta) : 0.0f;
        score = window.is_seen(row, part) ? weight * dropout : 0.0f;
    }
};

// Some blocks own queries, here, and others own keys. So each sum has one owner, and needs no atomics.
template <int STRIPS, int STEP, int SLICE, Residence RESIDENCE, int SHARED_BYTES, class A>
DEVICE void attend_backward_to_queries(u8* shared, const A& a, typename A::Index block) {
    typedef typename A::Index Index;
    typedef Products<typename A::Element, STRIPS, STEP, SLICE, RESIDENCE> P;
    typedef typename P::Scores Scores;
    const auto share = Share<Index>::template of<P::OWNED, SLICE, A::WIDTH, false>(block, a.heads, a.queries);
    const Index batch = share.batch, head = share.head, first = share.first_row, end = a.visible(first + P::OWNED), zero = 0;
    if (batch >= a.batches) return;
    const auto queries = a.query.of(batch, head, a.queries, a.width), gradients = a.output.of(batch, head, a.queries, a.value_width);
    const auto keys = a.key.of(batch, head / a.group(), end, a.width), values = a.value.of(batch, head / a.group(), end, a.value_width);
    const typename P::template OwnedTile<A::WIDTH> query_tile = {{shared}};
    const typename P::template OwnedTile<A::VALUE_WIDTH> gradient_tile = {{query_tile.tile.start + query_tile.BYTES}};
    const typename P::template OtherTile<A::WIDTH, true> key_tile = {{gradient_tile.tile.start + gradient_tile.BYTES}};
    const typename P::template OtherTile<A::VALUE_WIDTH, false> value_tile = {{key_tile.tile.start + key_tile.BYTES}};
    static_assert(query_tile.BYTES + gradient_tile.BYTES + key_tile.BYTES + value_tile.BYTES <= SHARED_BYTES, "too little shared memory");
    query_tile.fetch(queries, first, zero);
    gradient_tile.fetch(gradients, first, zero);
    value_tile.fetch(values, zero, zero);
    Saved saved[Scores::ROWS];
    UNROLL for (int row = 0; row < Scores::ROWS; row++) saved[row] = Saved::of(a, batch, head, first + P::first_warp_row() + row_of(row));
    query_tile.template receive<2>(queries);
    gradient_tile.template receive<1>(gradients);

    typename P::template Sums<A::WIDTH> sums = {};
    for_each_step<P, STEP>(zero, end, zero, a.visible(first + 1), [&](Index first_key, bool is_edge) __attribute__((always_inline)) {
        const Window<A, P, false> window(a, batch, head, first, first_key, is_edge);
        Scores slopes = {};
        value_tile.await(values);
        key_tile.fetch(keys, first_key, share.first_column);
        if (window.has_rows()) {
            slopes = P::template dots<A::VALUE_WIDTH>(P::template factor<true>(gradient_tile, gradients, first), P::template factor<false>(value_tile, values, first_key));
        }
        key_tile.await(keys);
        if (first_key + STEP < end) value_tile.fetch(values, first_key + STEP, zero);
        if (!window.is_live()) return;

        Scores scores = P::template dots<A::WIDTH>(P::template factor<true>(query_tile, queries, first), P::template factor<false>(key_tile, keys, first_key));
        window.scale_and_mask(scores);
        UNROLL for (int row = 0; row < Scores::ROWS; row++) {
            UNROLL for (int part = 0; part < Scores::EACH; part++) saved[row].template weigh<P>(window, row, part, scores.at(row, part), slopes.at(row, part));
        }
        P::accumulate(sums, slopes, key_tile, window);
    });
    UNROLL for (int row = 0; row < Scores::ROWS; row++) {
        P::store(sums, row, a.scale, a.query_gradient.of(batch, head, a.queries, a.width), first, share.first_column);
    }
}

template <int STRIPS, int STEP, int SLICE, Residence RESIDENCE, int SHARED_BYTES, class A>
DEVICE void attend_backward_to_keys(u8* shared, const A& a, typename A::Index block) {
    typedef typename A::Index Index;
    typedef Products<typename A::Element, STRIPS, STEP, SLICE, RESIDENCE> P;
    typedef typename P::Scores Scores;
    constexpr int WIDEST = A::WIDTH > A::VALUE_WIDTH ? A::WIDTH : A::VALUE_WIDTH;
    const auto share = Share<Index>::template of<P::OWNED, SLICE, WIDEST, true>(block, a.key_heads, a.keys);
    const Index batch = share.batch, key_head = share.head, first = share.first_row, zero = 0;
    const auto keys = a.key.of(batch, key_head, a.visible(a.queries), a.width), values = a.value.of(batch, key_head, keys.end, a.value_width);
    const typename P::template OwnedTile<A::WIDTH> key_tile = {{shared}};
    const typename P::template OwnedTile<A::VALUE_WIDTH> value_tile = {{key_tile.tile.start + key_tile.BYTES}};
    const typename P::template OtherTile<A::WIDTH, true> query_tile = {{value_tile.tile.start + value_tile.BYTES}};
    const typename P::template OtherTile<A::VALUE_WIDTH, true> gradient_tile = {{query_tile.tile.start + query_tile.BYTES}};
    static_assert(key_tile.BYTES + value_tile.BYTES + query_tile.BYTES + gradient_tile.BYTES <= SHARED_BYTES, "too little shared memory");
    key_tile.fetch(keys, first, zero);
    value_tile.fetch(values, first, zero);
    key_tile.template receive<1>(keys);
    value_tile.template receive<0>(values);

    // These are the first queries that see the block's first key and its last.
    const Index start = A::IS_CAUSAL ? maximum(first - a.diagonal, zero) : zero, whole_start = A::IS_CAUSAL ? first + P::OWNED - 1 - a.diagonal : zero;
    typename P::template Sums<A::WIDTH> key_sums = {};
    typename P::template Sums<A::VALUE_WIDTH> value_sums = {};
    NO_UNROLL for (Index member = 0; member < a.group(); member++) {
        if (start >= a.queries) break;
        const Index head = key_head * a.group() + member;
        const auto queries = a.query.of(batch, head, a.queries, a.width), gradients = a.output.of(batch, head, a.queries, a.value_width);
        gradient_tile.fetch(gradients, start, share.first_column);
        for_each_step<P, STEP>(start, a.queries, whole_start, a.queries, [&](Index first_query, bool is_edge) __attribute__((always_inline)) {
            const Window<A, P, true> window(a, batch, head, first, first_query, is_edge);
            // Each lane reads what was saved for one query in 32, and gets those of its own columns by shuffles.
            Saved saved[(STEP + WARP - 1) / WARP];
            UNROLL for (int column = 0; column < STEP; column += WARP) saved[column / WARP] = Saved::of(a, batch, head, first_query + column + lane() % STEP);
            Scores slopes = {};
            gradient_tile.await(gradients);
            query_tile.fetch(queries, first_query, share.first_column);
            if (window.has_rows()) {
                slopes = P::template dots<A::VALUE_WIDTH>(P::template factor<true>(value_tile, values, first), P::template factor<false>(gradient_tile, gradients, first_query));
            }
            query_tile.await(queries);
            if (window.is_live()) {
                Scores scores = P::template dots<A::WIDTH>(P::template factor<true>(key_tile, keys, first), P::template factor<false>(query_tile, queries, first_query));
                window.scale_and_mask(scores);
                UNROLL for (int part = 0; part < Scores::EACH; part++) {
                    const Saved of_query = saved[part * 4 / WARP].of_lane(column_of(part) % WARP);
                    UNROLL for (int row = 0; row < Scores::ROWS; row++) of_query.template weigh<P>(window, row, part, scores.at(row, part), slopes.at(row, part));
                }
                if (a.value_gradient.is_present) P::accumulate(value_sums, scores, gradient_tile, window);
            }
            __syncthreads();
            if (first_query + STEP < a.queries) gradient_tile.fetch(gradients, first_query + STEP, share.first_column);
            if (window.is_live() && a.key_gradient.is_present) P::accumulate(key_sums, slopes, query_tile, window);
        });
    }
    UNROLL for (int row = 0; row < Scores::ROWS; row++) {
        if (a.key_gradient.is_present) P::store(key_sums, row, a.scale, a.key_gradient.of(batch, key_head, a.keys, a.width), first, share.first_column);
        if (a.value_gradient.is_present) P::store(value_sums, row, 1.0f, a.value_gradient.of(batch, key_head, a.keys, a.value_width), first, share.first_column);
    }
}

}  // namespace flash
