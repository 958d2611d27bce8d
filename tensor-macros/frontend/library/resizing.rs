pub fn interpolate(
    input: Tensor,
    #[default(None)] size: _,
    #[default(None)] scale_factor: _,
    #[default("nearest")] mode: &str,
    #[default(None)] align_corners: _,
    #[default(false)] recompute_scale_factor: bool,
    #[default(false)] antialias: bool,
) -> Tensor {
    let axes = input.dim() - 2;
    assert!(
        1 <= axes && axes <= 3,
        "`interpolate` takes [batch, channels] and one to three sizes, not {}",
        input.shape()
    );
    let (is_nearest, linear) =
        (mode == "nearest" || mode == "nearest-exact", ["linear", "bilinear", "trilinear"][axes - 1]);
    check_option("mode", mode, ["nearest", "nearest-exact", "area", linear].chain(["bicubic"; (axes == 2) as usize]));
    assert!(
        !is_nearest && mode != "area" || align_corners == None,
        "`align_corners` has no meaning for the mode {mode}"
    );
    assert!(!antialias || mode == "bilinear" || mode == "bicubic", "the mode {mode} has no `antialias`");
    assert!((size == None) != (scale_factor == None), "`interpolate` needs either `size` or `scale_factor`");
    let given = if size == None { scale_factor } else { size };
    let listed = if is_list(given) { given } else { [given; axes] };
    assert!(listed.len() == axes, "the input {} has {axes} sizes to change, but {given} is given", input.shape());

    // The last axis comes first, as in PyTorch's sums, unless a wide filter would then gather from the whole image.
    // PyTorch finds the sources in `f32`, and their rounding must match.
    (0..axes).map(|turn| if antialias { turn } else { axes - 1 - turn }).fold(input, |image, axis| {
        let (dim, from) = (axis + 2, input.size(axis + 2));
        let to = if size == None { scaled(from, listed[axis]) } else { listed[axis] };
        assert!(to > 0, "`interpolate` would give the input {} a size of {to}", input.shape());
        let keeps_factor = size == None && !recompute_scale_factor && listed[axis].floor() != listed[axis];
        let scale = if keeps_factor { if_else(from == to, 1.0, 1.0 / listed[axis]) } else { ratio(from, to) };
        let outputs = iota(to) as f32;
        if is_proved(from == to) {
            image
        } else if mode == "area" {
            adaptive_avg_pool(image, with_size(image, dim, to)[2..])
        } else if antialias {
            let most = from / (to - (align_corners == true) as usize).max(1) + 1;
            filtered(
                image,
                dim,
                to,
                (if align_corners == true { ratio(from - 1, to - 1) * (to > 1) } else { scale }, most),
                mode,
            )
        } else if mode == "bicubic" {
            let sources =
                if align_corners == true { outputs * ratio(from - 1, to - 1) } else { (outputs + 0.5) * scale - 0.5 };
            taps_at(sources, mode, |position| position).fold(0.0, |sum, (position, weight)| {
                sum + chosen_along(image, dim, position) * along(weight, image, dim)
            })
        } else if is_nearest && !keeps_factor && is_proved(to % from == 0) {
            image.repeat_interleave(to / from, dim)
        } else if is_nearest {
            chosen_along(image, dim, (outputs + if mode == "nearest" { 0.0 } else { 0.5 }) * scale)
        } else {
            let sources = if align_corners == true {
                outputs * ratio(from - 1, to - 1)
            } else {
                maximum((outputs + 0.5) * scale - 0.5, 0.0)
            };
            let before = minimum(sources as u32, from - 1);
            let share = along(minimum(sources - before, 1.0), image, dim);
            chosen_along(image, dim, before) * (1.0 - share) + chosen_along(image, dim, before.wrapping_add(1)) * share
        }
    })
}

// Pillow's resampling, whose filter widens by the `scale` that an axis shrinks by. That is below `most`.
fn filtered(image: Tensor, dim: usize, to: usize, (scale, most): _, mode: &str) -> Tensor {
    let (radius, from, stretch) = (if mode == "bicubic" { 2 } else { 1 }, image.size(dim), maximum(scale, 1.0));
    let centres = (iota(to).unsqueeze(1) + 0.5) * scale;
    let places = maximum((centres - radius * stretch + 0.5).floor(), 0.0) + iota((2 * radius * most + 1).min(from));
    let distances = ((places - centres + 0.5) / stretch).abs();
    let shape = if mode == "bicubic" {
        if_else(distances < 1.0, cubic(distances, true, -0.5), cubic(distances, false, -0.5))
    } else {
        1.0 - distances
    };
    let counts = (distances < radius) & (places < from);
    let weights = if_else(counts, shape, 0.0);
    let spread = |table| table.reshape(table.shape().chain([1; image.dim() - 1 - dim]));
    let taken = if_else(spread(counts), chosen_along(image, dim, places.flatten()).unflatten(dim, [to, -1]), 0.0);
    (taken * spread(weights / weights.sum(1, keepdim = true))).sum(dim + 1)
}

// Constants are computed in `f64`, so they are rounded here, as `as usize` does.
fn ratio(from: usize, to: usize) -> f32 {
    let [above, below] =
        [from, to].map(|size| if is_constant(size) { size as f32 as usize as f32 } else { size as f32 });
    above / maximum(below, 1.0)
}

fn scaled(size: usize, factor: f32) -> usize {
    assert!(is_constant(factor) && factor > 0.0, "`scale_factor` is a positive constant, not {factor}");
    if is_constant(size) {
        // `as usize` rounds to `f32` first, so it gets the product in two parts.
        let (whole, high) = ((size * factor).floor(), (size * factor / 65536.0).floor());
        return high as usize * 65536 + (whole - high * 65536.0) as usize;
    }
    assert!(
        (factor * 1024.0).floor() == factor * 1024.0,
        "the bounded size {size} cannot be scaled by {factor} exactly; give `size`"
    );
    size * (factor * 1024.0) as usize / 1024
}

pub struct Upsample<
    const SIZE: _ = None,
    const SCALE_FACTOR: _ = None,
    const MODE: &str = "nearest",
    const ALIGN_CORNERS: _ = None,
    const RECOMPUTE_SCALE_FACTOR: bool = false,
>;

impl Upsample {
    fn forward(&self, input: Tensor) -> Tensor {
        input.interpolate(SIZE, SCALE_FACTOR, MODE, ALIGN_CORNERS, RECOMPUTE_SCALE_FACTOR)
    }
}
