// Running products and extremes, differences, and integrals along a dimension.

// After each step, an element holds the combination of twice as many up to itself. `combine` takes the earlier parts and
// then the later ones, and must be associative.
fn running(parts: _, dim: isize, combine: _) -> _ {
    let length = parts[0].size(dim);
    (0..doublings(length)).fold(parts, |later, level| {
        let earlier = later.map(|part| place(part, dim, 1 << level, length, 0));
        let has_earlier = positions_along(parts[0], dim) >= 1 << level;
        combine(earlier, later, has_earlier)
    })
}

pub fn cumprod(input: Tensor, dim: isize) -> Tensor {
    let factors = if is_signed(input) { input } else { input as u32 };
    running([factors], dim, |[earlier], [later], is_there| [if_else(is_there, earlier, 1) * later])[0]
}

pub fn logcumsumexp(input: Tensor, dim: isize) -> Tensor {
    running([input as f32], dim, |[earlier], [later], is_there| [if_else(is_there, logaddexp(earlier, later), later)])
        [0]
}

// Gives `(values, indices)`, with the last of equals.
pub fn cummax(input: Tensor, dim: isize) -> _ {
    running_extreme(input, dim, |earlier, later| earlier > later)
}

pub fn cummin(input: Tensor, dim: isize) -> _ {
    running_extreme(input, dim, |earlier, later| earlier < later)
}

fn running_extreme(input: Tensor, dim: isize, beats: _) -> _ {
    let start = [input.detach(), positions_along(input, dim).expand(input.shape())];
    let [_, indices] = running(start, dim, |earlier, later, is_there| {
        let stays = is_there & (beats(earlier[0], later[0]) | (earlier[0].isnan() & !later[0].isnan()));
        [0, 1].map(|part| if_else(stays, earlier[part], later[part]))
    });
    (primitive::gather(input, dim, indices), indices)
}

pub fn diff(
    input: Tensor,
    #[default(1)] n: usize,
    #[default(-1)] dim: isize,
    #[default(None)] prepend: _,
    #[default(None)] append: _,
) -> Tensor {
    let parts = [prepend, input, append].fold([], |all, part| if part == None { all } else { all.chain([part]) });
    (0..n).fold(if n == 0 { input } else { cat(parts, dim) }, |values, _| {
        let (earlier, later) = neighbours(values, dim);
        if values.dtype() == bool { later ^ earlier } else { later - earlier }
    })
}

// All but the last element along `dim`, and all but the first.
fn neighbours(input: Tensor, dim: isize) -> _ {
    assert!(input.size(dim) > 1, "this needs two elements along dimension {dim} of {}", input.shape());
    [0, 1].map(|start| input.narrow(dim, start, input.size(dim) - 1))
}

pub fn trapezoid(y: Tensor, #[default(None)] x: _, #[default(None)] dx: _, #[default(-1)] dim: isize) -> Tensor {
    trapezoids(y, x, dx, dim).sum(axis_of(y, dim) - y.dim())
}

pub fn cumulative_trapezoid(
    y: Tensor,
    #[default(None)] x: _,
    #[default(None)] dx: _,
    #[default(-1)] dim: isize,
) -> Tensor {
    trapezoids(y, x, dx, dim).cumsum(axis_of(y, dim) - y.dim())
}

fn trapezoids(y: Tensor, x: _, dx: _, dim: isize) -> Tensor {
    assert!(x == None || dx == None, "give the points `x` or their distance `dx`, not both");
    let (from_the_end, (earlier, later)) = (axis_of(y, dim) - y.dim(), neighbours(y as f32, dim));
    if x == None {
        return (earlier + later) * (0.5 * if dx == None { 1.0 } else { dx });
    }
    let points =
        if x.dim() == 1 { along(x, y, dim) } else { x.reshape([1; (y.dim() - x.dim()).max(0)].chain(x.shape())) };
    assert!(
        points.size(from_the_end) == y.size(dim),
        "{} needs a point for each element along {dim}, not {}",
        y.shape(),
        x.shape()
    );
    (earlier + later) * (points as f32).diff(dim = from_the_end) * 0.5
}

// Gives an array, with the central differences along each `dim`. `spacing` is one distance, or one for each of those.
pub fn gradient(
    input: Tensor,
    #[default(None)] spacing: _,
    #[default(None)] dim: _,
    #[default(1)] edge_order: usize,
) -> _ {
    assert!(edge_order == 1 || edge_order == 2, "`edge_order` is 1 or 2, not {edge_order}");
    let dims = if dim == None { (0..input.dim()).map(|axis| axis) } else { as_list(dim) };
    let steps = if is_list(spacing) { spacing } else { [if spacing == None { 1.0 } else { spacing }; dims.len()] };
    assert!(steps.len() == dims.len(), "{} dimensions need as many distances, not {spacing}", dims.len());
    dims.zip(steps).map(|(dim, step)| {
        assert!(step.dim() == 0, "`spacing` takes distances, not the points {}", step.shape());
        let (size, at) = (input.size(dim), |position| (input as f32).narrow(dim, position, 1));
        assert!(size > 2, "`gradient` needs three elements along dimension {dim} of {}", input.shape());
        let edge = |a, b, c| if edge_order == 1 { at(b) - at(a) } else { 2.0 * at(b) - 1.5 * at(a) - 0.5 * at(c) };
        let inside = 0.5 * ((input as f32).narrow(dim, 2, size - 2) - input.narrow(dim, 0, size - 2));
        cat([edge(0, 1, 2), inside, -edge(size - 1, size - 2, size - 3)], dim) / step
    })
}
