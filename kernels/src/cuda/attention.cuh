
// A tensor of batches, heads and rows, with each row's elements side by side. `data` is null if it is not there.
template <class Index> struct Rows {
    const float* data;
    Index batch, head, row;

    DEVICE Rows of(Index own_batch, Index own_head) const { return {data ? data + own_batch * batch + own_head * head : data, 0, 0, row}; }
    DEVICE float at(Index own_row, Index column) const { return data[own_row * row + column]; }
    DEVICE void set(Index own_row, Index column, float value) const { const_cast<float*>(data)[own_row * row + column] = value; }
};

// The fields are those of the CPU's `Attention`.
template <class Index> struct Attention {
    Index batches, heads, key_heads, queries, keys, width, value_width;
    float scale;
    Index diagonal;
    Rows<Index> query, key, value, mask, output, log_sum, delta, query_gradient, key_gradient, value_gradient;

    DEVICE Index visible(Index own_query) const { return minimum(diagonal + own_query + 1, keys); }

    DEVICE float score(float dot, Rows<Index> own_mask, Index own_query, Index own_key) const {
        if (own_query >= queries || own_key >= visible(own_query)) return __uint_as_float(0xff800000u);
        // Both directions must round alike, so the compiler gets no choice of whether to fuse this.
        return fmaf(dot, scale, own_mask.data ? own_mask.at(own_query, own_key) : 0.0f);
    }
};

// A tile of Q times K. A block owns TEAMS rows of one side, a team of threads each, and takes the other side a tile at a time.
template <class Index> struct ScoreTile {
    static constexpr int TEAMS = ATTENTION_ROWS, MEMBERS = THREADS / TEAMS, EACH = 4, TILE = MEMBERS * EACH, CHUNK = 32;
    static_assert((TEAMS + TILE) * (CHUNK + 1) <= ATTENTION_SHARED && TEAMS * (TILE + 1) <= ATTENTION_SHARED, "too little shared memory");
    float* shared;
    Extent<Index> own, other;

    DEVICE static int team() { return threadIdx.x / MEMBERS; }
    DEVICE static int member() { return threadIdx.x % MEMBERS; }
    DEVICE Index own_row() const { return own.first + team(); }
    DEVICE Index other_row(int part) const { return other.first + part * MEMBERS + member(); }

    // The team's row, times each of this thread's rows of the tile.
    DEVICE void dots(float (&sums)[EACH], Rows<Index> owned, Rows<Index> others, Index width) const {
        UNROLL for (int part = 0; part < EACH; part++) sums[part] = 0.0f;
        for (Index start = 0; start < width; start += CHUNK) {
            for (int element = threadIdx.x; element < (TEAMS + TILE) * CHUNK; element += THREADS) {
                const int line = element / CHUNK, column = element % CHUNK;
                const Index row = line < TEAMS ? own.first + line : other.first + line - TEAMS;
                const bool is_there = row < (line < TEAMS ? own.end : other.end) && start + column < width;
                shared[line * (CHUNK + 1) + column] = is_there ? (line < TEAMS ? owned : others).at(row, start + column) : 0.0f;
            }
            __syncthreads();
            UNROLL for (int column = 0; column < CHUNK; column++) {
                const float left = shared[team() * (CHUNK + 1) + column];
                UNROLL for (int part = 0; part < EACH; part++) {
                    sums[part] = fmaf(left, shared[(TEAMS + part * MEMBERS + member()) * (CHUNK + 1) + column], sums[part]);
                }
            }
            __syncthreads();
        }
    }

    // Adds the tile's rows, times the team's weights, to this thread's columns.
    template <int COLUMNS> DEVICE void add(float (&sums)[COLUMNS], const float (&weights)[EACH], Rows<Index> others, Index width) const {
        UNROLL for (int part = 0; part < EACH; part++) shared[team() * (TILE + 1) + part * MEMBERS + member()] = weights[part];
        __syncthreads();
        for (int line = 0; line < TILE && other.first + line < other.end && own_row() < own.end; line++) {
            const float weight = shared[team() * (TILE + 1) + line];
            UNROLL for (int part = 0; part < COLUMNS; part++) {
                if (part * MEMBERS + member() < width) sums[part] = fmaf(weight, others.at(other.first + line, part * MEMBERS + member()), sums[part]);
            }
        }
        __syncthreads();
    }

    template <int COLUMNS> DEVICE void store(const float (&sums)[COLUMNS], float factor, Rows<Index> target, Index width) const {
        UNROLL for (int part = 0; part < COLUMNS; part++) {
            if (target.data && own_row() < own.end && part * MEMBERS + member() < width) target.set(own_row(), part * MEMBERS + member(), sums[part] * factor);
        }
    }
};

// `block` counts batches, heads and runs of 16 queries. A thread has at most COLUMNS of a row's elements.
template <int COLUMNS, class Index> DEVICE void attend(float* shared, const Attention<Index>& a, Index block) {
    typedef ScoreTile<Index> M;
    const Index runs = (a.queries + M::TEAMS - 1) / M::TEAMS, batch = block / runs / a.heads, head = block / runs % a.heads;
    if (batch >= a.batches) return;
    const Index first = block % runs * M::TEAMS, key_head = head / (a.heads / a.key_heads);
    M tile = {shared, {first, a.queries}, {0, a.visible(minimum(first + M::TEAMS, a.queries) - 1)}};
    const float hidden = __uint_as_float(0xff800000u);
    float sums[COLUMNS] = {}, weights[M::EACH], largest = hidden, total = 0.0f;
    for (; tile.other.first < tile.other.end; tile.other.first += M::TILE) {
        tile.dots(weights, a.query.of(batch, head), a.key.of(batch, key_head), a.width);
        float most = largest, sum = 0.0f;
        UNROLL for (int part = 0; part < M::EACH; part++) {
            weights[part] = a.score(weights[part], a.mask.of(batch, head), tile.own_row(), tile.other_row(part));
            most = maximum(most, weights[part]);
        }
        most = team_reduce<M::MEMBERS, 1>(most, nullptr, [](float x, float y) { return maximum(x, y); });
        const float shift = most == hidden ? 0.0f : most, factor = expf(largest - shift);
        UNROLL for (int part = 0; part < M::EACH; part++) sum += weights[part] = expf(weights[part] - shift);
        total = total * factor + team_reduce<M::MEMBERS, 1>(sum, nullptr, [](float x, float y) { return x + y; });
        largest = most;
        UNROLL for (int part = 0; part < COLUMNS; part++) sums[part] *= factor;
        tile.add(sums, weights, a.value.of(batch, key_head), a.value_width);
    }
    tile.store(sums, total == 0.0f ? 0.0f : 1.0f / total, a.output.of(batch, head), a.value_width);
    if (a.log_sum.data && tile.own_row() < a.queries && M::member() == 0) {
        a.log_sum.of(batch, head).set(tile.own_row(), 0, total == 0.0f ? -hidden : largest);
        a.log_sum.of(batch, head).set(tile.own_row(), 1, total == 0.0f ? 0.0f : logf(total));
    }
}

// Turns a pair's two dot products into its weight and the gradient of its first.
template <class Index> DEVICE void weigh(const Attention<Index>& a, Index batch, Index head, Index query, Index key, float& weight, float& slope) {
    const bool is_seen = query < a.queries && key < a.visible(query);
    const Rows<Index> log_sum = a.log_sum.of(batch, head);
    weight = is_seen ? expf(a.score(weight, a.mask.of(batch, head), query, key) - log_sum.at(query, 0) - log_sum.at(query, 1)) : 0.0f;
    slope = is_seen ? weight * (slope - a.delta.of(batch, head).at(query, 0)) * a.scale : 0.0f;
}

// The first blocks own queries, as in `attend`, and the rest own keys. So each sum has one owner, and needs no atomics.
template <int COLUMNS, class Index> DEVICE void attend_backward(float* shared, const Attention<Index>& a, Index block) {
    typedef ScoreTile<Index> M;
    const Index query_runs = (a.queries + M::TEAMS - 1) / M::TEAMS, key_runs = (a.keys + M::TEAMS - 1) / M::TEAMS, group = a.heads / a.key_heads;
    float sums[COLUMNS] = {}, weights[M::EACH], slopes[M::EACH];
    if (block < a.batches * a.heads * query_runs) {
        const Index batch = block / query_runs / a.heads, head = block / query_runs % a.heads, first = block % query_runs * M::TEAMS;
        M tile = {shared, {first, a.queries}, {0, a.visible(minimum(first + M::TEAMS, a.queries) - 1)}};
        for (; tile.other.first < tile.other.end; tile.other.first += M::TILE) {
            tile.dots(weights, a.query.of(batch, head), a.key.of(batch, head / group), a.width);
            tile.dots(slopes, a.output.of(batch, head), a.value.of(batch, head / group), a.value_width);
            UNROLL for (int part = 0; part < M::EACH; part++) weigh(a, batch, head, tile.own_row(), tile.other_row(part), weights[part], slopes[part]);
            tile.add(sums, slopes, a.key.of(batch, head / group), a.width);
        }
        tile.store(sums, 1.0f, a.query_gradient.of(batch, head), a.width);
        return;
    }
    block -= a.batches * a.heads * query_runs;
    const Index batch = block / key_runs / a.key_heads, key_head = block / key_runs % a.key_heads, first = block % key_runs * M::TEAMS;
    if (batch >= a.batches) return;
    M tile = {shared, {first, a.keys}, {0, a.queries}};
    float value_sums[COLUMNS] = {};
    for (Index head = key_head * group; head < (key_head + 1) * group; head++) {
        for (tile.other.first = maximum(first - a.diagonal, Index(0)); tile.other.first < a.queries; tile.other.first += M::TILE) {
            tile.dots(weights, a.key.of(batch, key_head), a.query.of(batch, head), a.width);
            tile.dots(slopes, a.value.of(batch, key_head), a.output.of(batch, head), a.value_width);
            UNROLL for (int part = 0; part < M::EACH; part++) weigh(a, batch, head, tile.other_row(part), tile.own_row(), weights[part], slopes[part]);
            tile.add(sums, slopes, a.query.of(batch, head), a.width);
            tile.add(value_sums, weights, a.output.of(batch, head), a.value_width);
        }
    }
    tile.store(sums, 1.0f, a.key_gradient.of(batch, key_head), a.width);
    tile.store(value_sums, 1.0f, a.value_gradient.of(batch, key_head), a.value_width);
}
