// Sampling images and volumes at the points of a grid. A point's coordinates are from -1 to 1, with the last axis first.

pub fn grid_sample(
    input: Tensor,
    grid: Tensor,
    #[default("bilinear")] mode: &str,
    #[default("zeros")] padding_mode: &str,
    #[default(false)] align_corners: bool,
) -> Tensor {
    let axes = input.dim() - 2;
    assert!(
        (axes == 2 || axes == 3) && grid.dim() == input.dim() && grid.size(0) == input.size(0) && grid.size(-1) == axes,
        "`grid_sample` takes images [N, C, H, W] and a grid [N, H', W', 2], or likewise volumes, not {} and {}",
        input.shape(),
        grid.shape()
    );
    check_option("mode", mode, if axes == 2 { ["bilinear", "nearest", "bicubic"] } else { ["bilinear", "nearest"] });
    check_option("padding_mode", padding_mode, ["zeros", "border", "reflection"]);
    let (points, planes) = (grid.reshape([grid.size(0), 1, -1, axes]), (input as f32).flatten(2));
    // A tap has a position in the plane, a weight, and whether it lies inside.
    let taps = (0..axes).fold([(0, 1.0, true)], |taps, axis| {
        let (size, coordinate) = (input.size(2 + axis), points.select(-1, axes - 1 - axis) + 1.0);
        let source = if align_corners { coordinate / 2.0 * (size - 1) } else { (coordinate * size - 1.0) / 2.0 };
        let own = taps_at(source, mode, |position| brought_inside(position, size, padding_mode, align_corners));
        taps.fold([], |all, (outer, weight, is_inside)| {
            all.chain(own.map(|(position, share)| {
                let place = minimum(position as u32, size - 1).wrapping_add(outer.wrapping_mul(size));
                (place, weight * share, is_inside & (position >= 0.0) & (position < size))
            }))
        })
    });
    let shape = with_size(planes, 2, points.size(2));
    let sums = taps.fold(0.0, |sum, (place, weight, is_inside)| {
        sum + if_else(is_inside, primitive::gather(planes, 2, place.expand(shape)), 0.0)
            * if_else(is_inside, weight, 0.0)
    });
    sums.reshape(input.shape()[..2].chain(grid.shape()[1..-1]))
}

// The whole positions around `source`, each with its weight.
fn taps_at(source: Tensor, mode: &str, bring_inside: _) -> _ {
    if mode == "bicubic" {
        let first = source.floor();
        return (-1..3).map(|offset| (bring_inside(first + offset).detach(), cubic_weight(source - first, offset)));
    }
    let inside = bring_inside(source);
    let first = inside.floor();
    // `floor` keeps the grid on the gradient's path.
    if mode == "nearest" {
        [(inside.round(), 1.0 + 0.0 * first.sign())]
    } else {
        [(first, 1.0 - (inside - first)), (first + 1.0, inside - first)]
    }
}

// The weight of the tap that lies `offset` beyond the last whole position.
fn cubic_weight(fraction: Tensor, offset: isize) -> Tensor {
    cubic(if offset <= 0 { fraction - offset } else { offset - fraction }, offset == 0 || offset == 1, -0.75)
}

// Keys' kernel, at a distance below 1 or else from 1 to 2.
fn cubic(distance: Tensor, is_near: bool, a: f32) -> Tensor {
    polynomial(distance, if is_near { [1.0, 0.0, -(a + 3.0), a + 2.0] } else { [-4.0 * a, 8.0 * a, -5.0 * a, a] })
}

fn brought_inside(position: Tensor, size: usize, padding_mode: &str, align_corners: bool) -> Tensor {
    if padding_mode == "zeros" {
        return position;
    }
    let mut inside = position;
    if padding_mode == "reflection" {
        let (start, span) = if align_corners { (0.0, maximum((size - 1) as f32, 1.0)) } else { (-0.5, size as f32) };
        let distance = if_else(position < start, start - position, position - start);
        let rest = distance.fmod(2.0 * span);
        inside = start + if_else(rest < span, rest, 2.0 * span - rest);
    }
    inside.clamp(0.0, (size - 1) as f32)
}

// `theta` is `[N, 2, 3]` for a `size` of `[N, C, H, W]`, or `[N, 3, 4]` for a volume's.
pub fn affine_grid(theta: Tensor, size: _, #[default(false)] align_corners: bool) -> Tensor {
    let axes = size.len() - 2;
    assert!(
        (axes == 2 || axes == 3) && theta.shape() == [size[0], axes, axes + 1],
        "a size of {size} cannot take a `theta` of {}",
        theta.shape()
    );
    let centres = size[2..].map(|count| {
        (2.0 * iota(count) - (count - 1)) / if align_corners { maximum((count - 1) as f32, 1.0) } else { count as f32 }
    });
    let column = |number| theta.select(2, number).reshape([size[0]].chain([1; axes]).chain([axes]));
    meshgrid(centres)
        .rev()
        .enumerate()
        .fold(column(axes), |sum, (number, grid)| sum + grid.unsqueeze(-1) * column(number))
}
