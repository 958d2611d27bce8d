// Sampling images at other points. Positions are found in `f32`, so that ties fall as they do in ONNX Runtime.

pub fn Upsample(x: Tensor, scales: _, #[default("nearest")] mode: &str) -> Tensor {
    Resize(x, scales, mode = mode, opset = 10)
}

pub fn Resize(
    x: Tensor,
    #[default(None)] roi: _,
    #[default(None)] scales: _,
    #[default(None)] sizes: _,
    #[default(0)] antialias: isize,
    #[default(None)] axes: _,
    #[default("half_pixel")] coordinate_transformation_mode: &str,
    #[default(-0.75)] cubic_coeff_a: f32,
    #[default(0)] exclude_outside: isize,
    #[default(0.0)] extrapolation_value: f32,
    #[default("stretch")] keep_aspect_ratio_policy: &str,
    #[default("nearest")] mode: &str,
    #[default("round_prefer_floor")] nearest_mode: &str,
    opset: usize,
) -> Tensor {
    check_option("mode", mode, ["nearest", "linear", "cubic"]);
    check_option("nearest_mode", nearest_mode, ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]);
    // Opset 10 has no `roi` before its scales, and none of the options.
    let (transformation, factors) =
        if opset < 11 { ("asymmetric", roi) } else { (coordinate_transformation_mode, scales) };
    let (dims, is_cropped) = (axes_or_all(x, axes), transformation == "tf_crop_and_resize");
    let targets = resize_targets(
        dims.map(|dim| x.size(dim)),
        setting(factors, "scales"),
        setting(sizes, "sizes"),
        keep_aspect_ratio_policy,
    );
    let region = if is_cropped && setting(roi, "roi").len() > 0 {
        setting(roi, "roi")
    } else {
        [0.0; dims.len()].chain([1.0; dims.len()])
    };
    let (mut image, mut is_inside) = (x, true);
    for (position, (to, scale)) in targets.enumerate().rev() {
        let (dim, from, ends) =
            (dims[position], x.size(dims[position]), (region[position], region[dims.len() + position]));
        if is_proved(from == to) && is_proved(scale == 1.0) && ends == (0.0, 1.0) {
            continue;
        }
        let sources = source_positions(transformation, (from, to, scale), ends);
        if is_cropped {
            is_inside &= along((sources >= 0.0) & (sources <= from - 1), x, dim);
        }
        let rounding = if opset >= 11 {
            nearest_mode
        } else if scale < 1.0 {
            "ceil"
        } else {
            "floor"
        };
        let only_repeats = is_proved(to % from == 0)
            && is_proved(scale == (to / from) as f32)
            && has_item(
                [("asymmetric", "floor"), ("half_pixel", "round_prefer_floor"), ("half_pixel", "round_prefer_ceil")],
                (transformation, rounding),
            );
        image = if mode != "nearest" {
            assert!(antialias == 0 || is_constant(scale), "`antialias` needs a constant scale");
            let stretch = if antialias != 0 { (1.0 / scale).max(1.0) } else { 1.0 };
            interpolated(image, dim, sources, (mode, cubic_coeff_a, stretch, exclude_outside != 0))
        } else if only_repeats {
            image.repeat_interleave(to / from, dim)
        } else {
            chosen_along(image, dim, nearest_whole(sources, rounding))
        };
    }
    cast(if is_cropped { if_else(is_inside, image, extrapolation_value) } else { image }, x.dtype())
}

// The new size and the scale of each axis.
fn resize_targets(old: _, scales: _, sizes: _, policy: &str) -> _ {
    check_option("keep_aspect_ratio_policy", policy, ["stretch", "not_larger", "not_smaller"]);
    assert!(
        scales.len() + sizes.len() == old.len() && scales.len() * sizes.len() == 0,
        "the sizes {old} need as many `scales` or `sizes`"
    );
    if sizes.len() == 0 {
        return old.zip(scales).map(|(from, scale)| {
            (if is_constant(from) { (from * scale) as usize } else { scaled(from, scale) }, scale as f32)
        });
    }
    let own = old.zip(sizes).map(|(from, to)| {
        if is_proved(to % from == 0) && is_constant(to / from) { (to / from) as f32 } else { ratio(to, from) }
    });
    if policy == "stretch" {
        return sizes.zip(own);
    }
    let common = own.fold(own[0], if policy == "not_larger" { minimum } else { maximum });
    old.map(|from| ((from * common + 0.5) as usize, common))
}

// Where each element of the result lies in the input.
fn source_positions(transformation: &str, (from, to, scale): _, (start, end): _) -> Tensor {
    let modes = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"];
    check_option(
        "coordinate_transformation_mode",
        transformation,
        modes.chain(["tf_half_pixel_for_nn", "tf_crop_and_resize"]),
    );
    let (outputs, last) = (iota(to) as f32, (from - 1) as f32);
    let (centres, gaps) = ((outputs + 0.5) / scale, maximum((to - 1) as f32, 1.0));
    if transformation == "half_pixel" {
        centres - 0.5
    } else if transformation == "half_pixel_symmetric" {
        from as f32 / 2.0 * (1.0 - to / (scale * from)) + centres - 0.5
    } else if transformation == "pytorch_half_pixel" {
        if_else(to > 1, centres - 0.5, zeros_like(centres))
    } else if transformation == "align_corners" {
        outputs * last / gaps
    } else if transformation == "asymmetric" {
        outputs / scale
    } else if transformation == "tf_half_pixel_for_nn" {
        centres
    } else {
        if_else(to > 1, start * last + outputs * (end - start) * last / gaps, 0.5 * (start + end) * last)
    }
}

fn nearest_whole(positions: Tensor, rounding: &str) -> Tensor {
    if rounding == "round_prefer_floor" {
        (positions - 0.5).ceil()
    } else if rounding == "ceil" {
        positions.ceil()
    } else {
        (positions + if rounding == "floor" { 0.0 } else { 0.5 }).floor()
    }
}

// The filter is `stretch` times as wide as usual. A tap outside the image reads its edge, unless it is excluded.
fn interpolated(image: Tensor, dim: usize, sources: Tensor, (mode, a, stretch, excludes_outside): _) -> Tensor {
    let radius = if mode == "cubic" { 2 } else { 1 };
    let reach = (radius * stretch).ceil() as isize;
    let taps = (1 - reach..reach + 1).map(|offset| {
        let position = sources.floor() + offset;
        let distance = (position - sources).abs() / stretch;
        let shape = if mode == "cubic" {
            if_else(distance < 1.0, cubic(distance, true, a), cubic(distance, false, a))
        } else {
            1.0 - distance
        };
        let is_outside = (position < 0.0) | (position >= image.size(dim));
        (position, if_else((distance >= radius) | (is_outside & excludes_outside), 0.0, shape))
    });
    let total = if excludes_outside || stretch > 1.0 { taps.fold(0.0, |sum, tap| sum + tap.1) } else { 1.0 };
    taps.fold(0.0, |sum, (position, weight)| {
        sum + chosen_along(image, dim, position) * along(weight / total, image, dim)
    })
}

pub fn GridSample(
    x: Tensor,
    grid: Tensor,
    #[default(0)] align_corners: isize,
    #[default("linear")] mode: &str,
    #[default("zeros")] padding_mode: &str,
) -> Tensor {
    let theirs = if mode == "linear" || mode == "cubic" { text(["bi", mode]) } else { mode };
    cast(x.grid_sample(grid, theirs, padding_mode, align_corners != 0), x.dtype())
}

pub fn AffineGrid(theta: Tensor, size: _, #[default(0)] align_corners: isize) -> Tensor {
    affine_grid(theta, setting(size, "size"), align_corners != 0)
}
