pub fn zeros(size: _, #[default(f32)] dtype: DType) -> Tensor {
    full(size, 0, dtype)
}

pub fn ones(size: _, #[default(f32)] dtype: DType) -> Tensor {
    full(size, 1, dtype)
}

pub fn zeros_like(input: Tensor, #[default(input.dtype())] dtype: DType) -> Tensor {
    zeros(input.shape(), dtype)
}

pub fn ones_like(input: Tensor, #[default(input.dtype())] dtype: DType) -> Tensor {
    ones(input.shape(), dtype)
}

pub fn rand_like(input: Tensor) -> Tensor {
    rand(input.shape())
}

// This is the Box-Muller transform. A draw at either end goes on with its next digit, so the radius is never zero, and
// the tails reach beyond 5.8 deviations.
pub fn randn(size: _) -> Tensor {
    let [first, second] = rand_digits(size);
    let rest = (1.0 - second) * rand_step();
    let half_square = if_else(first == 0.0, rest, -if_else(first == 1.0 - rand_step(), rest, 1.0 - first).log());
    (2.0 * half_square).sqrt() * (f32::consts::TAU * rand(size)).cos()
}

// The distance between the numbers that `rand` gives.
fn rand_step() -> f32 {
    pow(0.5, 24)
}

fn rand_exponential(size: _) -> Tensor {
    exponential(rand_digits(size))
}

// Exponential numbers that are neither zero nor infinite. The smallest decide rare events, so they take two uniform digits.
fn exponential([first, second]: _) -> Tensor {
    -(-minimum(first + (1.0 - second) * rand_step(), 1.0 - rand_step())).log1p()
}

pub fn randn_like(input: Tensor) -> Tensor {
    randn(input.shape())
}

pub fn eye(n: usize, #[default(n)] m: usize, #[default(f32)] dtype: DType) -> Tensor {
    cast(iota(n).unsqueeze(1) == iota(m), dtype)
}

pub fn arange(
    #[default(0)] start: isize,
    #[default(None)] end: _,
    #[default(1)] step: usize,
    #[default(u32)] dtype: DType,
) -> Tensor {
    let (first, past) = if end == None { (0, start) } else { (start, end) };
    assert!(step > 0, "`arange` needs a positive step, not {step}");
    let offsets = iota((past - first + step - 1) / step) * step;
    if dtype == f32 && !is_proved(i32::MIN <= first && past <= if is_proved(first >= 0) { u32::MAX } else { i32::MAX })
    {
        return offsets as f32 + first;
    }
    // The sum comes before the cast, since a float would round an offset or a start.
    if dtype == u32 { offsets + first } else { cast(offsets + first, dtype) }
}

pub fn full_like(input: Tensor, fill_value: _, #[default(input.dtype())] dtype: DType) -> Tensor {
    full(input.shape(), fill_value, dtype)
}

pub fn linspace(start: f32, end: f32, steps: usize) -> Tensor {
    lerp(start, end, iota(steps) / (steps - 1).max(1))
}

pub fn hann_window(window_length: usize, #[default(true)] periodic: bool) -> Tensor {
    cosine_window(window_length, periodic, [0.5, -0.5])
}

pub fn hamming_window(
    window_length: usize,
    #[default(true)] periodic: bool,
    #[default(0.54)] alpha: f32,
    #[default(0.46)] beta: f32,
) -> Tensor {
    cosine_window(window_length, periodic, [alpha, -beta])
}

pub fn blackman_window(window_length: usize, #[default(true)] periodic: bool) -> Tensor {
    cosine_window(window_length, periodic, [0.42, -0.5, 0.08])
}

fn cosine_window(length: usize, is_periodic: bool, weights: _) -> Tensor {
    let angles = iota(length) * f32::consts::TAU / (length - 1 + is_periodic as usize).max(1);
    if_else(
        length == 1,
        1.0,
        weights.enumerate().fold(0.0, |sum, (turns, weight)| sum + weight * (angles * turns).cos()),
    )
}
