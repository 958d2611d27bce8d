pub fn layer_norm(
    input: Tensor,
    normalized_shape: _,
    #[default(None)] weight: _,
    #[default(None)] bias: _,
    #[default(1e-5)] eps: f32,
) -> Tensor {
    let dims = last_dims(input, normalized_shape, [weight, bias]);
    // The mean multiplies by a reciprocal, since a short row would wait for each division.
    let share = 1.0 / reduced_count(input, dims) as f32;
    let (mean, variance) = moments(input, |values| values.sum(dims, keepdim = true) * share);
    shifted(weighted((input - mean) * rsqrt(variance + eps), weight), bias)
}

pub fn rms_norm(input: Tensor, normalized_shape: _, #[default(None)] weight: _, #[default(None)] eps: _) -> Tensor {
    let power = (input as f32).square().mean(last_dims(input, normalized_shape, [weight]), keepdim = true);
    weighted(input * rsqrt(power + if eps == None { f32::EPSILON } else { eps }), weight)
}

fn last_dims(input: Tensor, normalized_shape: _, parameters: _) -> _ {
    let sizes = as_list(normalized_shape);
    assert!(
        sizes.len() > 0 && input.dim() >= sizes.len() && input.shape()[-sizes.len()..] == sizes,
        "a norm over {sizes} takes inputs whose shape ends so, but this one is {}",
        input.shape()
    );
    for parameter in parameters {
        assert!(parameter == None || parameter.shape() == sizes, "a norm over {sizes} has no use for {parameter}");
    }
    (-sizes.len()..0).map(|dim| dim)
}

fn as_list(value: _) -> _ {
    if is_list(value) { value } else { [value] }
}

// The mean and variance take two passes, because a sum of squares cancels when the mean is large. The second pass also
// measures the first's rounding error, so the mean of equal values is their value.
fn moments(input: Tensor, average: _) -> _ {
    let estimate = estimated_mean(input, average);
    let (error, power) = (average(input - estimate), average((input - estimate).square()));
    let mean = custom_gradient(estimate + error, average(input));
    let variance = power - minimum(error.square(), minimum(power, f32::MAX));
    // The last term is zero. It supplies the mean's part of the gradient, which would otherwise take a pass.
    let centre = mean.detach();
    (mean, custom_gradient(variance, average((input - centre).square()) - (mean - centre).square()))
}

// The values are scaled down, so that their sum cannot overflow. The result may still be rounded up too far.
fn estimated_mean(input: Tensor, average: _) -> Tensor {
    (average(input * pow(0.5, 32)) * pow(2.0, 32)).clamp(-f32::MAX, f32::MAX)
}

fn weighted(input: Tensor, weight: _) -> Tensor {
    if weight == None { input } else { input * weight }
}

fn shifted(input: Tensor, bias: _) -> Tensor {
    if bias == None { input } else { input + bias }
}

// Each channel gets one factor, so an element costs a subtraction, a multiplication and an addition.
fn standardised(input: Tensor, (mean, variance): _, weight: _, bias: _, eps: f32) -> Tensor {
    let [weight, bias] = [(weight, "weight"), (bias, "bias")]
        .map(|(vector, name)| if vector == None { None } else { per_channel(vector, input, 1, name) });
    shifted((input - mean) * weighted(rsqrt(variance + eps), weight), bias)
}

pub fn group_norm(
    input: Tensor,
    num_groups: usize,
    #[default(None)] weight: _,
    #[default(None)] bias: _,
    #[default(1e-5)] eps: f32,
) -> Tensor {
    assert!(input.dim() >= 2, "`group_norm` takes inputs of shape [batch, channels, ..], not {}", input.shape());
    let grouped = [input.size(0), num_groups, group_size(input.size(1), num_groups)];
    // Each channel is averaged first, which suits either order of the axes in memory.
    let average = |values| {
        let channels =
            if input.dim() == 2 { values } else { values.mean((2..input.dim()).map(|dim| dim), keepdim = true) };
        channels.reshape(grouped).mean(2, keepdim = true).expand(grouped).reshape(channels.shape())
    };
    standardised(input, moments(input, average), weight, bias, eps)
}

// In training, the running statistics must be buffers, or `None`. They are written, as in PyTorch.
pub fn batch_norm(
    input: Tensor,
    running_mean: _,
    running_var: _,
    #[default(None)] weight: _,
    #[default(None)] bias: _,
    #[default(false)] training: bool,
    #[default(0.1)] momentum: f32,
    #[default(1e-5)] eps: f32,
) -> Tensor {
    assert!(input.dim() >= 2, "`batch_norm` takes inputs of shape [batch, channels, ..], not {}", input.shape());
    let running = [(running_mean, "running_mean"), (running_var, "running_var")];
    let running =
        running.map(|(statistic, name)| if statistic == None { None } else { per_channel(statistic, input, 1, name) });
    if !training {
        assert!(running_mean != None && running_var != None, "outside training, `batch_norm` needs running statistics");
        return standardised(input, running, weight, bias, eps);
    }
    let count = input.numel() / input.size(1);
    assert!(
        count > 1,
        "batch norm needs more than one value a channel in training, but its input is {}",
        input.shape()
    );
    let dims = [0].chain(2..input.dim());
    let (mean, variance) = moments(input, |values| values.mean(dims, keepdim = true));
    for (buffer, seen) in [(running_mean, mean), (running_var, variance * (count as f32 / (count - 1) as f32))] {
        if buffer != None {
            overwrite(buffer, mixed(buffer, seen.flatten(), momentum));
        }
    }
    standardised(input, (mean, variance), weight, bias, eps)
}

pub struct LayerNorm<
    const NORMALIZED_SHAPE: _,
    const EPS: f32 = 1e-5,
    const ELEMENTWISE_AFFINE: bool = true,
    const BIAS: bool = true,
> {
    #[when(ELEMENTWISE_AFFINE)]
    #[init(ones)]
    weight: Param![NORMALIZED_SHAPE],
    #[when(ELEMENTWISE_AFFINE && BIAS)]
    #[init(zeros)]
    bias: Param![NORMALIZED_SHAPE],
}

impl LayerNorm {
    fn forward(&self, input: Tensor) -> Tensor {
        let weight = if ELEMENTWISE_AFFINE { self.weight } else { None };
        input.layer_norm(NORMALIZED_SHAPE, weight, if ELEMENTWISE_AFFINE && BIAS { self.bias } else { None }, EPS)
    }
}

pub struct RmsNorm<const NORMALIZED_SHAPE: _, const EPS: _ = None, const ELEMENTWISE_AFFINE: bool = true> {
    #[when(ELEMENTWISE_AFFINE)]
    #[init(ones)]
    weight: Param![NORMALIZED_SHAPE],
}

impl RmsNorm {
    fn forward(&self, input: Tensor) -> Tensor {
        input.rms_norm(NORMALIZED_SHAPE, if ELEMENTWISE_AFFINE { self.weight } else { None }, EPS)
    }
}

pub struct GroupNorm<
    const NUM_GROUPS: usize,
    const NUM_CHANNELS: usize,
    const EPS: f32 = 1e-5,
    const AFFINE: bool = true,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_CHANNELS],
    #[when(AFFINE)]
    bias: Param![NUM_CHANNELS],
}

impl GroupNorm {
    fn forward(&self, input: Tensor) -> Tensor {
        let (weight, bias) = if AFFINE { (self.weight, self.bias) } else { (None, None) };
        input.group_norm(NUM_GROUPS, weight, bias, EPS)
    }
}

// With a `momentum` of `None`, the running statistics are the mean of all batches.
fn batch_norm_layer(layer: _, input: Tensor, eps: f32, momentum: _, is_affine: bool, tracks: bool) -> Tensor {
    let (weight, bias) = if is_affine { (layer.weight, layer.bias) } else { (None, None) };
    if !tracks {
        return input.batch_norm(None, None, weight, bias, true, eps = eps);
    }
    if layer.training() {
        layer.num_batches_tracked.assign(minimum(layer.num_batches_tracked, u32::MAX - 1) + 1);
    }
    let share = if momentum == None { 1.0 / layer.num_batches_tracked } else { momentum };
    input.batch_norm(layer.running_mean, layer.running_var, weight, bias, layer.training(), share, eps)
}

pub struct BatchNorm1d<
    const NUM_FEATURES: usize,
    const EPS: f32 = 1e-5,
    const MOMENTUM: _ = 0.1,
    const AFFINE: bool = true,
    const TRACK_RUNNING_STATS: bool = true,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_FEATURES],
    #[when(AFFINE)]
    bias: Param![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    running_mean: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    #[init(ones)]
    running_var: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    num_batches_tracked: Buffer![dtype = u32],
}

impl BatchNorm1d {
    fn forward(&self, input: Tensor) -> Tensor {
        assert!(
            (input.dim() == 2 || input.dim() == 3) && input.size(1) == NUM_FEATURES,
            "this `BatchNorm1d` takes inputs of shape [batch, {NUM_FEATURES}] or [batch, {NUM_FEATURES}, length], not {}",
            input.shape()
        );
        batch_norm_layer(self, input, EPS, MOMENTUM, AFFINE, TRACK_RUNNING_STATS)
    }
}

pub struct BatchNorm2d<
    const NUM_FEATURES: usize,
    const EPS: f32 = 1e-5,
    const MOMENTUM: _ = 0.1,
    const AFFINE: bool = true,
    const TRACK_RUNNING_STATS: bool = true,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_FEATURES],
    #[when(AFFINE)]
    bias: Param![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    running_mean: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    #[init(ones)]
    running_var: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    num_batches_tracked: Buffer![dtype = u32],
}

impl BatchNorm2d {
    fn forward(&self, input: Tensor) -> Tensor {
        assert!(
            input.dim() == 4 && input.size(1) == NUM_FEATURES,
            "this `BatchNorm2d` takes inputs of shape [batch, {NUM_FEATURES}, height, width], not {}",
            input.shape()
        );
        batch_norm_layer(self, input, EPS, MOMENTUM, AFFINE, TRACK_RUNNING_STATS)
    }
}

pub struct BatchNorm3d<
    const NUM_FEATURES: usize,
    const EPS: f32 = 1e-5,
    const MOMENTUM: _ = 0.1,
    const AFFINE: bool = true,
    const TRACK_RUNNING_STATS: bool = true,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_FEATURES],
    #[when(AFFINE)]
    bias: Param![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    running_mean: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    #[init(ones)]
    running_var: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    num_batches_tracked: Buffer![dtype = u32],
}

impl BatchNorm3d {
    fn forward(&self, input: Tensor) -> Tensor {
        assert!(
            input.dim() == 5 && input.size(1) == NUM_FEATURES,
            "this `BatchNorm3d` takes inputs of shape [batch, {NUM_FEATURES}, depth, height, width], not {}",
            input.shape()
        );
        batch_norm_layer(self, input, EPS, MOMENTUM, AFFINE, TRACK_RUNNING_STATS)
    }
}

pub fn instance_norm(
    input: Tensor,
    #[default(None)] running_mean: _,
    #[default(None)] running_var: _,
    #[default(None)] weight: _,
    #[default(None)] bias: _,
    #[default(true)] use_input_stats: bool,
    #[default(0.1)] momentum: f32,
    #[default(1e-5)] eps: f32,
) -> Tensor {
    if !use_input_stats {
        return batch_norm(input, running_mean, running_var, weight, bias, false, momentum, eps);
    }
    assert!(input.dim() >= 3, "`instance_norm` takes inputs of shape [batch, channels, ..], not {}", input.shape());
    let dims = (2..input.dim()).map(|dim| dim);
    let (count, (mean, variance)) =
        (reduced_count(input, dims), moments(input, |values| values.mean(dims, keepdim = true)));
    assert!(count > 1, "instance norm needs more than one value a channel, but its input is {}", input.shape());
    for (buffer, seen) in [(running_mean, mean), (running_var, variance * (count as f32 / (count - 1) as f32))] {
        if buffer != None {
            overwrite(buffer, mixed(buffer, seen.mean(0).flatten(), momentum));
        }
    }
    standardised(input, (mean, variance), weight, bias, eps)
}

pub fn local_response_norm(
    input: Tensor,
    size: usize,
    #[default(1e-4)] alpha: f32,
    #[default(0.75)] beta: f32,
    #[default(1.0)] k: f32,
) -> Tensor {
    assert!(
        input.dim() >= 3 && size >= 1,
        "`local_response_norm` takes a positive size and [batch, channels, ..], not {}",
        input.shape()
    );
    let squares = windows((input as f32).square().movedim(1, -1), [(input.size(1), size, 1, 1, size / 2)], 0.0);
    input * (-beta * (k + alpha * squares.mean(-1).movedim(-1, 1)).log()).exp()
}

// An input without a batch counts as a batch of one.
fn instance_norm_layer(
    layer: _,
    input: Tensor,
    (axes, channels): _,
    eps: f32,
    momentum: f32,
    (is_affine, tracks): _,
) -> Tensor {
    let sizes = axis_names(axes);
    assert!(
        (input.dim() == axes + 1 || input.dim() == axes + 2) && input.size(-1 - axes) == channels,
        "this instance norm takes inputs of shape [batch, {channels}, {sizes:words}], not {}",
        input.shape()
    );
    let (weight, bias) = if is_affine { (layer.weight, layer.bias) } else { (None, None) };
    let (mean, variance) = if tracks { (layer.running_mean, layer.running_var) } else { (None, None) };
    instance_norm(raised_to(input, axes + 2), mean, variance, weight, bias, layer.training() || !tracks, momentum, eps)
        .reshape(input.shape())
}

pub struct InstanceNorm1d<
    const NUM_FEATURES: usize,
    const EPS: f32 = 1e-5,
    const MOMENTUM: f32 = 0.1,
    const AFFINE: bool = false,
    const TRACK_RUNNING_STATS: bool = false,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_FEATURES],
    #[when(AFFINE)]
    bias: Param![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    running_mean: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    #[init(ones)]
    running_var: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    num_batches_tracked: Buffer![dtype = u32],
}

impl InstanceNorm1d {
    fn forward(&self, input: Tensor) -> Tensor {
        instance_norm_layer(self, input, (1, NUM_FEATURES), EPS, MOMENTUM, (AFFINE, TRACK_RUNNING_STATS))
    }
}

pub struct InstanceNorm2d<
    const NUM_FEATURES: usize,
    const EPS: f32 = 1e-5,
    const MOMENTUM: f32 = 0.1,
    const AFFINE: bool = false,
    const TRACK_RUNNING_STATS: bool = false,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_FEATURES],
    #[when(AFFINE)]
    bias: Param![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    running_mean: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    #[init(ones)]
    running_var: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    num_batches_tracked: Buffer![dtype = u32],
}

impl InstanceNorm2d {
    fn forward(&self, input: Tensor) -> Tensor {
        instance_norm_layer(self, input, (2, NUM_FEATURES), EPS, MOMENTUM, (AFFINE, TRACK_RUNNING_STATS))
    }
}

pub struct InstanceNorm3d<
    const NUM_FEATURES: usize,
    const EPS: f32 = 1e-5,
    const MOMENTUM: f32 = 0.1,
    const AFFINE: bool = false,
    const TRACK_RUNNING_STATS: bool = false,
> {
    #[when(AFFINE)]
    #[init(ones)]
    weight: Param![NUM_FEATURES],
    #[when(AFFINE)]
    bias: Param![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    running_mean: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    #[init(ones)]
    running_var: Buffer![NUM_FEATURES],
    #[when(TRACK_RUNNING_STATS)]
    num_batches_tracked: Buffer![dtype = u32],
}

impl InstanceNorm3d {
    fn forward(&self, input: Tensor) -> Tensor {
        instance_norm_layer(self, input, (3, NUM_FEATURES), EPS, MOMENTUM, (AFFINE, TRACK_RUNNING_STATS))
    }
}

pub fn weight_norm(v: Tensor, g: Tensor, #[default(0)] dim: isize) -> Tensor {
    let others =
        (0..v.dim()).fold([], |others, axis| if axis == axis_of(v, dim) { others } else { others.chain([axis]) });
    v * (g / (v as f32).square().sum(others, true).sqrt())
}
