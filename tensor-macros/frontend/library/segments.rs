// Reductions of the elements that indices send to one place.

pub fn scatter_reduce(
    input: Tensor,
    dim: isize,
    index: Tensor,
    src: Tensor,
    reduce: &str,
    #[default(true)] include_self: bool,
) -> Tensor {
    check_option("reduce", reduce, ["sum", "prod", "mean", "amax", "amin"]);
    let summed = |terms| scatter_add(zeros_like(input, terms.dtype()), dim, index, terms);
    let (counts, terms) = (summed(ones_like(index, u32)), trimmed(src, index.shape()));
    let keeps_self = (counts == 0) | include_self;
    if reduce == "sum" || reduce == "mean" {
        let (sums, all) = (scatter_add(input.masked_fill(!keeps_self, 0), dim, index, terms), counts + keeps_self);
        return if reduce == "sum" {
            sums
        } else if input.dtype() == f32 {
            sums / all
        } else {
            sums.floor_divide(all)
        };
    }
    if reduce == "prod" {
        // Once the places are sorted, the last element of each run has that run's product.
        let (places, order) = index.sort(dim);
        let [_, products] = running([places, primitive::gather(terms, dim, order)], dim, |earlier, later, is_there| {
            [places, if_else(is_there & (earlier[0] == places), earlier[1], 1) * later[1]]
        });
        let is_last = (places != place(places, dim, -1, places.size(dim), 0))
            | (positions_along(places, dim) == places.size(dim) - 1);
        let whole = scatter_add(zeros_like(input), dim, places, products.masked_fill(!is_last, 0));
        return input.masked_fill(!keeps_self, 1) * whole.masked_fill(counts == 0, 1);
    }
    let (least, greatest) = extremes_of(input.dtype());
    let (put, neutral) = if reduce == "amax" { (scatter_max, least) } else { (scatter_min, greatest) };
    let best = scattered(full_like(input, neutral), dim, index, terms, put);
    let result = if !include_self {
        if_else(counts == 0, input, best)
    } else if reduce == "amax" {
        maximum(best, input)
    } else {
        minimum(best, input)
    };
    if input.dtype() != f32 {
        return result;
    }
    // Equal extremes share the gradient.
    let (self_wins, wins) = (keeps_self & (input == result), terms == result.gather(dim, index));
    let winners = scatter_add(if_else(self_wins, input, 0.0), dim, index, if_else(wins, terms, 0.0));
    custom_gradient(result, winners / maximum(summed(wins as u32) + self_wins, 1))
}

pub fn index_reduce(
    input: Tensor,
    dim: isize,
    index: Tensor,
    source: Tensor,
    reduce: &str,
    #[default(true)] include_self: bool,
) -> Tensor {
    scatter_reduce(input, dim, slices_at(input, dim, index, source), source, reduce, include_self)
}

// Each row of `input` is a bag. A vector is cut into bags at `offsets`, and a bag with no element gives zeros.
pub fn embedding_bag(
    input: Tensor,
    weight: Tensor,
    #[default(None)] offsets: _,
    #[default(None)] max_norm: _,
    #[default(2.0)] norm_type: f32,
    #[default("mean")] mode: &str,
    #[default(None)] per_sample_weights: _,
    #[default(false)] include_last_offset: bool,
    #[default(None)] padding_idx: _,
) -> Tensor {
    check_option("mode", mode, if per_sample_weights == None { ["sum", "mean", "max"] } else { ["sum"] });
    assert!(
        input.dim() == if offsets == None { 2 } else { 1 },
        "bags are the rows of a matrix, or a vector with `offsets`, not {}",
        input.shape()
    );
    let mut rows = embedding(input, weight, None, max_norm, norm_type);
    if per_sample_weights != None {
        assert!(per_sample_weights.shape() == input.shape(), "`per_sample_weights` needs the shape {}", input.shape());
        rows *= per_sample_weights.unsqueeze(-1);
    }
    let counts =
        if padding_idx == None { ones_like(input, bool) } else { input != row_number(padding_idx, weight.size(0)) };
    if offsets == None {
        let (is_in, sizes) = (counts.unsqueeze(2), counts.sum(1, keepdim = true));
        if mode == "max" {
            return if_else(sizes == 0, 0.0, if_else(is_in, rows, f32::NEG_INFINITY).amax(1));
        }
        return if_else(is_in, rows, 0.0).sum(1) / if mode == "mean" { maximum(sizes, 1) } else { 1 };
    }
    let starts = offsets.flatten();
    check(
        (starts[0] == 0) & (place(starts, 0, 1, starts.size(0), 0) <= starts).all() & (starts[-1] <= input.size(0)),
        "`offsets` must start at 0, never fall, and stay within the input",
    );
    // What belongs to no bag goes to one more.
    let count = starts.size(0) - include_last_offset as usize;
    let bags = if_else(counts, maximum(searchsorted(starts, iota(input.size(0)), right = true), 1) - 1, count)
        .clamp(0, count) as u32;
    let empty = zeros([count + 1, weight.size(1)]);
    if mode == "max" {
        return empty.index_reduce(0, bags, rows, "amax", false)[..count];
    }
    let sizes = if mode == "mean" {
        maximum(zeros(count + 1).index_add(0, bags, ones_like(bags, f32)), 1.0).unsqueeze(1)
    } else {
        1.0
    };
    (empty.index_add(0, bags, rows) / sizes)[..count]
}

pub struct EmbeddingBag<
    const NUM_EMBEDDINGS: usize,
    const EMBEDDING_DIM: usize,
    const MODE: &str = "mean",
    const SPARSE: bool = false,
    const INCLUDE_LAST_OFFSET: bool = false,
    const PADDING_IDX: _ = None,
> {
    #[init(normal())]
    #[zero_row(if PADDING_IDX == None { None } else { row_number(PADDING_IDX, NUM_EMBEDDINGS) })]
    #[summed_dim(-1)]
    #[sparse(SPARSE)]
    weight: Param![NUM_EMBEDDINGS, EMBEDDING_DIM],
}

impl EmbeddingBag {
    fn forward(&self, input: Tensor, #[default(None)] offsets: _, #[default(None)] per_sample_weights: _) -> Tensor {
        embedding_bag(
            input,
            self.weight,
            offsets,
            None,
            2.0,
            MODE,
            per_sample_weights,
            INCLUDE_LAST_OFFSET,
            PADDING_IDX,
        )
    }
}
