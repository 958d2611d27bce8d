// Random operations beyond `rand` and `randn`.

pub fn bernoulli(input: Tensor) -> Tensor {
    check(((input >= 0.0) & (input <= 1.0)).all(), "each probability of `bernoulli` must be from 0 to 1");
    let [first, second] = rand_digits(input.shape());
    (second * rand_step() < input - first) as f32
}

// Keys of 48 bits are next to never equal, so no order is favoured.
pub fn randperm(n: usize) -> Tensor {
    let [first, second] = rand_digits(n);
    let order = second.argsort();
    chosen_along(order, 0, chosen_along(first, 0, order).argsort())
}

// The three `dropout`s drop whole channels, of so many axes.
pub fn dropout1d(input: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    channel_dropout(input, 1, p, training)
}

pub fn dropout2d(input: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    channel_dropout(input, 2, p, training)
}

pub fn dropout3d(input: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    channel_dropout(input, 3, p, training)
}

fn channel_dropout(input: Tensor, axes: usize, p: f32, training: bool) -> Tensor {
    assert!(
        input.dim() == axes + 2 || (input.dim() == axes + 1 && axes != 2),
        "this dropout takes a batch, channels and {axes} more dimensions, not {}",
        input.shape()
    );
    input * keyed_dropout(ones(input.shape()[..-axes].chain([1; axes])), p, training, None)
}

// Dropped elements take the lowest value of `selu`, and the result keeps its mean and variance.
pub fn alpha_dropout(input: Tensor, #[default(0.5)] p: f32, #[default(training())] training: bool) -> Tensor {
    if !training {
        return input;
    }
    let (is_kept, lowest) = (keyed_dropout(ones_like(input, f32), p, true, None) > 0.0, -1.7580993408473766);
    if_else(p < 1.0, rsqrt((lowest * lowest * p + 1.0) * (1.0 - p)), 0.0)
        * (if_else(is_kept, input, lowest) - lowest * p)
}

pub fn rrelu(
    input: Tensor,
    #[default(1.0 / 8.0)] lower: f32,
    #[default(1.0 / 3.0)] upper: f32,
    #[default(training())] training: bool,
) -> Tensor {
    require(lower <= upper, "`lower` cannot be above `upper`");
    if_else(
        input > 0.0,
        input,
        input * if training { between(lower, upper, input.shape()) } else { (lower + upper) / 2.0 },
    )
}

fn between(low: _, high: _, size: _) -> Tensor {
    low + (high - low) * rand(size)
}

pub fn normal(
    mean: _,
    #[default(1.0)] std: _,
    #[default(common_shape([mean.shape(), std.shape()]))] size: _,
) -> Tensor {
    require(std >= 0.0, "`std` cannot be negative");
    (mean + std * randn(size)).detach().expand(size)
}

pub fn randint_like(input: Tensor, low: isize, high: isize, #[default(input.dtype())] dtype: DType) -> Tensor {
    randint(low, high, input.shape(), dtype)
}

pub fn gumbel_softmax(
    logits: Tensor,
    #[default(1.0)] tau: f32,
    #[default(false)] hard: bool,
    #[default(-1)] dim: isize,
) -> Tensor {
    let soft = ((logits - rand_exponential(logits.shape()).log()) / tau).softmax(dim);
    if hard { custom_gradient((positions_along(soft, dim) == soft.argmax(dim, true)) as f32, soft) } else { soft }
}

pub struct Dropout1d<const P: f32 = 0.5>;

impl Dropout1d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.dropout1d(P)
    }
}

pub struct Dropout2d<const P: f32 = 0.5>;

impl Dropout2d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.dropout2d(P)
    }
}

pub struct Dropout3d<const P: f32 = 0.5>;

impl Dropout3d {
    fn forward(&self, input: Tensor) -> Tensor {
        input.dropout3d(P)
    }
}
