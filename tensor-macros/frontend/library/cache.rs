// The keys and values that attention has seen so far, of a sequence in each slot. A call that would overfill a slot is an
// error, and its rows land in a spare row at the slot's end.
pub struct KvCache<
    const HEADS: usize,
    const CAPACITY: usize,
    const DIM: usize,
    const SLOTS: usize = 1,
    const DTYPE: DType = f32,
> {
    #[cache_rows(DTYPE)]
    keys: Buffer![HEADS, SLOTS * (CAPACITY + 1), DIM],
    #[cache_rows(DTYPE)]
    values: Buffer![HEADS, SLOTS * (CAPACITY + 1), DIM],
    #[cache_length]
    length: Buffer![if SLOTS == 1 { [] } else { [SLOTS] }, dtype = u32],
}

impl KvCache {
    // The minimum changes nothing, but proves that positions which are counted from here do not overflow.
    fn len(&self) -> Tensor {
        minimum(self.length, CAPACITY)
    }

    fn positions(&self, slots: Tensor) -> Tensor {
        assert!(slots.dim() == 1, "`slots` has one number for each token, but it is {}", slots.shape());
        check_positions(slots, SLOTS, "slot");
        let tokens = iota(slots.size(0));
        let earlier = ((slots.unsqueeze(1) == slots) & (tokens < tokens.unsqueeze(1))).sum(1);
        minimum(chosen_along(self.length.flatten(), 0, slots), CAPACITY) + earlier
    }

    fn attend(
        &mut self,
        q: Tensor,
        k: Tensor,
        v: Tensor,
        #[default(None)] attn_mask: _,
        #[default(None)] scale: _,
        #[default(None)] slots: _,
        #[default(None)] sliding_window: _,
    ) -> Tensor {
        let fits = |operand| operand.dim() >= 2 && operand.shape()[-2..] == [q.size(-2), DIM];
        assert!(
            q.dim() >= 2
                && fits(q)
                && fits(k)
                && k.shape() == v.shape()
                && k.numel() == HEADS * q.size(-2) * DIM
                && q.numel() % k.numel() == 0,
            "this cache takes keys and values of shape [{HEADS}, T, {DIM}], and queries with a multiple of those heads, but they are {}, {} and {}",
            k.shape(),
            v.shape(),
            q.shape()
        );
        assert!(
            sliding_window == None
                || (is_integer(sliding_window) && is_constant(sliding_window) && sliding_window >= 1),
            "`sliding_window` is a constant number of positions, and at least 1"
        );
        let (count, rows) = (q.size(-2), CAPACITY + 1);
        assert!(count <= SLOTS * CAPACITY, "a cache for {} positions cannot take {count} at once", SLOTS * CAPACITY);
        let full = "the cache is full: it has {limit} positions, and this call needs the one numbered {value}";
        let (mut starts, mut positions, mut added) = (0, None, count);
        if slots == None {
            assert!(SLOTS == 1, "this cache has {SLOTS} slots, so `attend` needs `slots`, with the one of each token");
            check_below(self.length.wrapping_add(count - 1), CAPACITY, full);
            positions = iota(count).wrapping_add(self.length);
        } else {
            assert!(slots.shape() == [count], "{count} tokens need `slots` of shape [{count}], not {}", slots.shape());
            positions = self.positions(slots);
            check_below(positions.amax(), CAPACITY, full);
            // A slot that does not exist counts as the last, here as in `positions`, so its rows land on none that are in use.
            starts = chosen_along(iota(SLOTS) * rows, 0, slots);
            added = (iota(SLOTS).unsqueeze(1) == slots).sum(1).reshape(self.length.shape());
        }
        let places = minimum(positions, CAPACITY).wrapping_add(starts);
        let by_head = |operand| operand.reshape([-1, count, DIM]) as f32;
        let indices = places.unsqueeze(1).expand([HEADS, count, DIM]);
        self.keys.assign(scatter_over(self.keys, 1, indices, by_head(k)));
        self.values.assign(scatter_over(self.values, 1, indices, by_head(v)));
        self.length.assign(self.length.wrapping_add(added));

        let (queries, factor) = with_constant_scale(by_head(q).unsqueeze(0), scale);
        let scores = [1, queries.size(1), count, CAPACITY];
        let bias = if attn_mask == None { None } else { additive_mask(attn_mask).expand(scores) };
        let window = if sliding_window != None && sliding_window < CAPACITY { sliding_window } else { None };
        let definition = |queries, keys, values| {
            let back = places.unsqueeze(1).wrapping_sub(iota(SLOTS * rows));
            let is_seen = back <= minimum(positions, if window == None { CAPACITY } else { window - 1 }).unsqueeze(1);
            // The rows that no token sees may hold anything.
            let joined =
                |cached| if_else(is_seen.any(0).unsqueeze(1), cached.transpose(0, 1).flatten(1, 2) as f32, 0.0);
            let bias = if bias == None { None } else { chosen_along(bias, -1, iota(SLOTS * rows) % rows) };
            let operands = [queries, joined(keys).unsqueeze(0), joined(values).unsqueeze(0)];
            plain_attention(operands, factor, bias, is_seen, |weights| weights)
        };
        let [keys, values] = [self.keys, self.values].map(|cached| cached.unflatten(1, [SLOTS, rows]).transpose(0, 1));
        cached_attention([queries, keys, values, places], bias, window, factor, definition).reshape(q.shape())
    }
}
