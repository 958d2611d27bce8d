// A bitonic sort, in the form where every exchange puts the lesser first, so the length needs no padding.
// The order is always stable, and a NaN is the largest.
pub fn argsort(
    input: Tensor,
    #[default(-1)] dim: isize,
    #[default(false)] descending: bool,
    #[default(false)] stable: bool,
) -> Tensor {
    if input.dim() == 0 || bound(input.size(dim)) == 1 {
        return zeros_like(input, u32);
    }
    let (transposed, length) = (input.detach().transpose(dim, -1), input.size(dim));
    let levels = (0..32).fold(0, |count, level| count + ((1 << level) < bound(length)) as usize);
    // Runs of `half` elements are paired off. The first exchange of a level meets the second run backwards.
    let exchange = |(keys, order, half, widest), _| {
        let places = iota(length);
        let is_second = places & half != 0;
        let partners = places ^ if_else(half == widest, half.wrapping_shl(1).wrapping_sub(1), half);
        let [other_keys, other_order] = [keys, order].map(|values| select(values, -1, partners));
        let (lesser, greater) = if descending { (keys, other_keys) } else { (other_keys, keys) };
        let is_level = (lesser == greater) | (lesser.isnan() & greater.isnan());
        let is_ahead = if_else(is_level, other_order < order, (lesser < greater) | greater.isnan());
        let swaps = (partners < length) & (is_ahead != is_second);
        let (next_half, next_widest) =
            (if_else(half == 1, widest.wrapping_shl(1), half >> 1), if_else(half == 1, widest.wrapping_shl(1), widest));
        ((if_else(swaps, other_keys, keys), if_else(swaps, other_order, order), next_half, next_widest), ())
    };
    let keys = if is_signed(transposed) { transposed } else { transposed as u32 };
    let ((_, order, ..), _) =
        scan(exchange, (keys, iota(length).expand(keys.shape()), 1, 1), iota(levels * (levels + 1) / 2));
    order.transpose(dim, -1)
}
