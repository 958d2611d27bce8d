
// Attention of tokens to the sequences in a cache's slots. Each run of tokens with neighbouring places is an attention of its own.
namespace flash {

// The batches of the keys and values are the slots, which have a spare row after their `keys`. The runs that lie within
// the first MOST_SPLIT tokens have their keys split among blocks, a token at a time.
template <class A, int MOST_SPLIT> struct Cached {
    typedef A Attention;
    typedef typename A::Index Index;
    const A& all;
    const u32* places;

    // A call that is about to fail may give any place.
    DEVICE Index place(Index token) const { return minimum(load_readonly(places + token), u32(all.batches * (all.keys + 1) - 1)); }

    // Tokens of other slots may lie between two whose places are as far apart as they are, so each step is tested.
    DEVICE Index end_of_run(Index token, Index limit) const {
        const Index offset = place(token) - token;
        NO_UNROLL do token++; while (token < limit && place(token) == offset + token && place(token) % (all.keys + 1) != 0);
        return token;
    }

    DEVICE bool is_split(Index token) const {
        return token < minimum(all.queries, Index(MOST_SPLIT)) && (all.queries <= MOST_SPLIT || end_of_run(token, MOST_SPLIT + 1) <= MOST_SPLIT);
    }

    DEVICE auto run(Index first, Index end) const {
        auto a = all;
        const Index slot = place(first) / (all.keys + 1);
        a.batches = 1, a.queries = end - first, a.diagonal = minimum(place(first) % (all.keys + 1), all.keys - 1);
        a.query.data += first * a.query.row_stride, a.mask.data += first * a.mask.row_stride, a.output.data += first * a.output.row_stride;
        a.key.data += slot * a.key.batch_stride, a.value.data += slot * a.value.batch_stride;
        return a;
    }

    // The keys start where the token's window does.
    DEVICE auto alone(Index token) const {
        auto a = run(token, token + 1);
        const Index skipped = a.first_visible(0);
        a.keys -= skipped, a.diagonal -= skipped;
        a.key.data += skipped * a.key.row_stride, a.value.data += skipped * a.value.row_stride;
        if constexpr (A::MASK != Mask::NONE) a.mask.data += skipped;
        return a;
    }
};

// A block takes a head and a slice of as many tokens as `attend` owns, one run after another.
template <int STRIPS, int STEP, int SLICE, Residence RESIDENCE, int SHARED_BYTES, class C>
DEVICE void attend_by_runs(u8* shared, const C& cached, typename C::Index block) {
    typedef typename C::Attention A;
    typedef typename C::Index Index;
    constexpr int OWNED = Products<typename A::Element, STRIPS, STEP, SLICE, RESIDENCE>::OWNED, SLICES = (A::VALUE_WIDTH + SLICE - 1) / SLICE;
    const auto share = Share<Index>::template of<OWNED, SLICE, A::VALUE_WIDTH, false>(block, cached.all.heads, cached.all.queries);
    if (share.batch > 0) return;
    const Index limit = minimum(share.first_row + OWNED, cached.all.queries);
    NO_UNROLL for (Index first = share.first_row, end; first < limit; first = end) {
        end = cached.end_of_run(first, limit);
        if (cached.is_split(first)) continue;
        attend<STRIPS, STEP, SLICE, RESIDENCE, SHARED_BYTES>(shared, cached.run(first, end), share.head * SLICES + block % SLICES);
        __syncthreads();
    }
}

// Each token that is split has BLOCKS blocks, and room for their records.
template <int TEAM, int EACH, int ROWS, int BLOCKS, int SHARED_BYTES, class C>
DEVICE void attend_to_cached_part(u8* shared, const C& cached, float* records, typename C::Index block) {
    const typename C::Index token = block / BLOCKS;
    if (!cached.is_split(token)) return;
    records += token * BLOCKS * cached.all.group() * Running<TEAM, EACH>::RECORD;
    attend_to_part<TEAM, EACH, ROWS, BLOCKS, SHARED_BYTES>(shared, cached.alone(token), records, block % BLOCKS);
}

template <int TEAM, int EACH, int BLOCKS, int SHARED_BYTES, class C>
DEVICE void merge_cached_parts(u8* shared, const C& cached, const float* records, typename C::Index block) {
    const typename C::Index token = block / cached.all.heads;
    if (!cached.is_split(token)) return;
    records += token * BLOCKS * cached.all.group() * Running<TEAM, EACH>::RECORD;
    attend_by_merging<TEAM, EACH, BLOCKS, SHARED_BYTES>(shared, cached.alone(token), records, block % cached.all.heads);
}

}  // namespace flash
