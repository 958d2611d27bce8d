// Random changes to a batch of images `[N, C, H, W]`, as torchvision makes them. Each image has draws of its own, and
// outside training nothing is random.

pub fn random_horizontal_flip(images: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    if training { if_else(happens(images, p), images.flip(3), images) } else { images }
}

pub fn random_vertical_flip(images: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    if training { if_else(happens(images, p), images.flip(2), images) } else { images }
}

// The shape of a number for each image.
fn for_each_image(images: Tensor) -> _ {
    assert!(images.dim() == 4, "an augmentation takes images [N, C, H, W], not {}", images.shape());
    [images.size(0), 1, 1, 1]
}

fn happens(images: Tensor, p: f32) -> Tensor {
    require(0.0 <= p && p <= 1.0, "a probability must be from 0 to 1");
    rand(for_each_image(images)) < p
}

// For each image, a whole number from 0 to `last`.
fn offset_up_to(images: Tensor, last: _) -> Tensor {
    minimum((rand(for_each_image(images)) * (last + 1.0)).floor(), last)
}

fn height_and_width(size: _) -> _ {
    assert!(!is_list(size) || size.len() == 2, "this is one number, or a height and a width, not {size}");
    if is_list(size) { size } else { [size; 2] }
}

// Outside training it takes the middle.
pub fn random_crop(
    images: Tensor,
    size: _,
    #[default(0)] padding: _,
    #[default(0)] fill: _,
    #[default("constant")] padding_mode: &str,
    #[default(training())] training: bool,
) -> Tensor {
    let [down, across] = height_and_width(padding);
    let padded = images.pad([across, across, down, down], padding_mode, fill);
    [2, 3].zip(height_and_width(size)).fold(padded, |cut, (dim, length)| {
        let room = cut.size(dim) - length;
        assert!(room >= 0, "a crop of {size} does not fit the images {} with a padding of {padding}", images.shape());
        if !training {
            return cut.narrow(dim, room / 2, length);
        }
        let places = (offset_up_to(images, room as f32) as u32).wrapping_add(along(iota(length), cut, dim));
        primitive::gather(cut, dim, places.expand(with_size(cut, dim, length)))
    })
}

// For each image, the first of ten random boxes that `fits`. Gives its height and width, and whether there is one.
fn random_box(images: Tensor, scale: _, ratio: _, fits: _) -> _ {
    let tries = for_each_image(images)[..3].chain([10]);
    let areas = between(scale[0], scale[1], tries) * (images.size(2) * images.size(3));
    let aspects = between(ln(ratio[0]), ln(ratio[1]), tries).exp();
    let [heights, widths] = [areas / aspects, areas * aspects].map(|square| square.sqrt().round());
    let is_fit = fits(heights, images.size(2)) & fits(widths, images.size(3));
    let first = is_fit.argmax(3, true);
    [heights, widths, is_fit].map(|tried| primitive::gather(tried, 3, first))
}

// Resizing is bilinear, without antialiasing. Outside training it takes the whole image.
pub fn random_resized_crop(
    images: Tensor,
    size: _,
    #[default([0.08, 1.0])] scale: _,
    #[default([3.0 / 4.0, 4.0 / 3.0])] ratio: _,
    #[default(training())] training: bool,
) -> Tensor {
    if !training {
        return interpolate(images as f32, height_and_width(size), mode = "bilinear");
    }
    let [height, width, is_found] = random_box(images, scale, ratio, |side, whole| (side > 0.0) & (side <= whole));
    let [rows, columns] = images.shape()[2..].map(|side| side as f32);
    let fallback = [minimum(rows, (columns / ratio[0]).round()), minimum(columns, (rows * ratio[1]).round())];
    [(2, height, rows), (3, width, columns)].fold(images as f32, |cut, (dim, drawn, whole)| {
        let (side, length) = (if_else(is_found, drawn, fallback[dim - 2]), height_and_width(size)[dim - 2]);
        let start = if_else(is_found, offset_up_to(images, whole - side), ((whole - side) / 2.0).floor());
        let sources = ((along(iota(length), cut, dim) + 0.5) * (side / length) - 0.5).clamp(0.0, side - 1.0);
        let at = |places| primitive::gather(cut, dim, ((start + places) as u32).expand(with_size(cut, dim, length)));
        lerp(at(sources.floor()), at(sources.ceil()), sources - sources.floor())
    })
}

// `degrees` is the greatest angle either way, and `translate` the greatest shift across and down, as shares of the sides.
pub fn random_affine(
    images: Tensor,
    degrees: f32,
    #[default([0.0, 0.0])] translate: _,
    #[default([1.0, 1.0])] scale: _,
    #[default("nearest")] interpolation: &str,
    #[default(training())] training: bool,
) -> Tensor {
    if !training {
        return images as f32;
    }
    let (each, [rows, columns]) = (for_each_image(images), images.shape()[2..]);
    let (angle, zoom) = (between(-degrees, degrees, each).deg2rad(), between(scale[0], scale[1], each));
    let [x, y] =
        [(iota(columns).unsqueeze(1), columns, translate[0]), (iota(rows).reshape([-1, 1, 1]), rows, translate[1])]
            .map(|(positions, side, most)| {
                (positions + 0.5 - 0.5 * side - (between(-most, most, each) * side).round()) / zoom
            });
    let grid = cat(
        [(angle.cos() * x + angle.sin() * y) / (0.5 * columns), (angle.cos() * y - angle.sin() * x) / (0.5 * rows)],
        3,
    );
    grid_sample(images, grid, interpolation)
}

pub fn random_erasing(
    images: Tensor,
    #[default(0.5)] p: f32,
    #[default([0.02, 0.33])] scale: _,
    #[default([0.3, 3.3])] ratio: _,
    #[default(0)] value: _,
    #[default(training())] training: bool,
) -> Tensor {
    if !training {
        return images;
    }
    // This ratio is the height's to the width.
    let [height, width, is_found] =
        random_box(images, scale, [1.0 / ratio[1], 1.0 / ratio[0]], |side, whole| side < whole);
    let is_inside = [(2, height), (3, width)].fold(is_found & happens(images, p), |is_inside, (dim, side)| {
        is_inside & is_within(images, dim, offset_up_to(images, images.size(dim) - side), side)
    });
    images.masked_fill(is_inside, value)
}

fn is_within(images: Tensor, dim: usize, start: Tensor, length: Tensor) -> Tensor {
    (positions_along(images, dim) >= start) & (positions_along(images, dim) < start + length)
}

// The images are floats from 0 to 1, and the changes are made in the order of the arguments.
pub fn color_jitter(
    images: Tensor,
    #[default(0.0)] brightness: f32,
    #[default(0.0)] contrast: f32,
    #[default(0.0)] saturation: f32,
    #[default(0.0)] hue: f32,
    #[default(training())] training: bool,
) -> Tensor {
    let each = for_each_image(images);
    assert!(
        images.dtype() == f32 && (images.size(1) == 1 || images.size(1) == 3),
        "`color_jitter` takes floats from 0 to 1, in one channel or three, not {images}"
    );
    require(
        brightness >= 0.0 && contrast >= 0.0 && saturation >= 0.0,
        "the amounts of `color_jitter` cannot be negative",
    );
    require(0.0 <= hue && hue <= 0.5, "`hue` must be from 0 to 0.5");
    if !training {
        return images;
    }
    let grey =
        |x| if x.size(1) == 1 { x } else { (x * tensor([0.2989, 0.587, 0.114]).reshape([3, 1, 1])).sum(1, true) };
    let changes = [(brightness, |_| 0.0), (contrast, |x| grey(x).mean([2, 3], true)), (saturation, grey)];
    let changed = changes.fold(images, |x, (amount, neutral)| {
        let factor = between(maximum(1.0 - amount, 0.0), 1.0 + amount, each);
        if is_proved(amount == 0.0) { x } else { (factor * x + (1.0 - factor) * neutral(x)).clamp(0.0, 1.0) }
    });
    if is_proved(hue == 0.0) || images.size(1) == 1 {
        changed
    } else {
        with_hue_turned(changed, between(-hue, hue, each))
    }
}

// A hue counts sixths of a turn here.
fn with_hue_turned(images: Tensor, turns: Tensor) -> Tensor {
    let ([red, green, blue], top) = (images.chunk(3, 1), images.amax(1, true));
    let chroma = top - images.amin(1, true);
    let lead =
        if_else(top == red, green - blue, if_else(top == green, blue - red + 2.0 * chroma, red - green + 4.0 * chroma));
    let sixths = lead / if_else(chroma == 0.0, 1.0, chroma) + 6.0 * turns + tensor([5.0, 3.0, 1.0]).reshape([3, 1, 1]);
    let place = sixths - 6.0 * (sixths / 6.0).floor();
    top - chroma * minimum(place, 4.0 - place).clamp(0.0, 1.0)
}

// Blends each image and its probabilities with those before it in the batch, by one share. Gives both.
pub fn mixup(images: Tensor, targets: Tensor, #[default(1.0)] alpha: f32, #[default(training())] training: bool) -> _ {
    if !training {
        return (images as f32, targets);
    }
    let share = symmetric_beta(alpha);
    (lerp(images.roll(1, 0), images, share), mixed_targets(images, targets, share))
}

// As `mixup`, but a box of the other image is pasted in.
pub fn cutmix(images: Tensor, targets: Tensor, #[default(1.0)] alpha: f32, #[default(training())] training: bool) -> _ {
    if !training {
        return (images, targets);
    }
    let half = 0.5 * (1.0 - symmetric_beta(alpha)).sqrt();
    let [rows, columns] = [2, 3].map(|dim| {
        let (centre, reach) = ((rand([]) * images.size(dim)).floor(), (half * images.size(dim)).floor());
        is_within(images, dim, centre - reach, 2.0 * reach)
    });
    let pasted = cast(if_else(rows & columns, images.roll(1, 0), images), images.dtype());
    (pasted, mixed_targets(images, targets, 1.0 - rows.mean() * columns.mean()))
}

fn mixed_targets(images: Tensor, targets: Tensor, share: Tensor) -> Tensor {
    assert!(
        targets.dtype() == f32 && targets.dim() >= 1 && targets.size(0) == images.size(0),
        "each image needs a row of probabilities, not {targets}; write `one_hot(labels, CLASSES) as f32`"
    );
    lerp(targets.roll(1, 0), targets, share)
}

// Jöhnk's method, in logarithms. Each try succeeds at least half of the time.
fn symmetric_beta(alpha: f32) -> Tensor {
    require(0.0 < alpha && alpha <= 1.0, "`alpha` must be above 0 and at most 1");
    let [x, y] = [0, 1].map(|_| -rand_exponential(32) / alpha);
    chosen_along((x - y).sigmoid(), 0, (logaddexp(x, y) <= 0.0).argmax()).reshape([])
}
