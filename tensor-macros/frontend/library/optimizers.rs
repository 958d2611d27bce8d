/// Stochastic gradient descent, as `torch.optim.SGD`.
#[optimizer]
#[requires(lr >= 0.0, momentum >= 0.0, weight_decay >= 0.0)]
#[requires(!nesterov || (momentum > 0.0 && dampening == 0.0))]
pub struct Sgd {
    /// The learning rate.
    #[default(1e-3)]
    pub lr: f32,
    /// How much of the previous direction is kept.
    #[default(0.0)]
    pub momentum: f32,
    /// How much of each gradient after the first is left out of the momentum.
    #[default(0.0)]
    pub dampening: f32,
    /// The L2 penalty, which is added to the gradient.
    #[default(0.0)]
    pub weight_decay: f32,
    /// Whether to use Nesterov momentum.
    #[default(false)]
    pub nesterov: bool,
    /// Whether to raise the loss instead of lowering it.
    #[default(false)]
    pub maximize: bool,
    momentum_buffer: State,
    // PyTorch has no such entry: there, a buffer exists only once it has started.
    #[if_absent(1.0)]
    momentum_started: ScalarState,
}

impl Sgd {
    fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
        let grad = penalised(grad, param, self.maximize, self.weight_decay);
        let (has_momentum, has_started) = (self.momentum != 0.0, self.momentum_started != 0.0);
        let buffer = if_else(has_started, self.momentum * self.momentum_buffer + (1.0 - self.dampening) * grad, grad);
        let direction = if_else(has_momentum, if_else(self.nesterov, grad + self.momentum * buffer, buffer), grad);
        self.momentum_buffer.assign(if_else(has_momentum, buffer, self.momentum_buffer));
        self.momentum_started.assign((has_started | has_momentum) as f32);
        param - unless_zero(self.lr, self.lr * direction)
    }
}

/// Adam, as `torch.optim.Adam`.
#[optimizer]
#[requires(lr >= 0.0, eps >= 0.0, weight_decay >= 0.0)]
#[requires(betas.0 >= 0.0 && betas.0 < 1.0, betas.1 >= 0.0 && betas.1 < 1.0)]
pub struct Adam {
    /// The learning rate.
    #[default(1e-3)]
    pub lr: f32,
    /// The decay of the running averages of the gradient and of its square.
    #[default((0.9, 0.999))]
    pub betas: (f32, f32),
    /// Added to the denominator.
    #[default(1e-8)]
    pub eps: f32,
    /// The L2 penalty, which is added to the gradient.
    #[default(0.0)]
    pub weight_decay: f32,
    /// Whether to raise the loss instead of lowering it.
    #[default(false)]
    pub maximize: bool,
    step: ScalarState,
    exp_avg: State,
    exp_avg_sq: State,
}

impl Adam {
    fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
        param - adam_step(self, penalised(grad, param, self.maximize, self.weight_decay))
    }
}

/// Adam with decoupled weight decay, as `torch.optim.AdamW`.
#[optimizer]
#[requires(lr >= 0.0, eps >= 0.0, weight_decay >= 0.0)]
#[requires(betas.0 >= 0.0 && betas.0 < 1.0, betas.1 >= 0.0 && betas.1 < 1.0)]
pub struct AdamW {
    /// The learning rate.
    #[default(1e-3)]
    pub lr: f32,
    /// The decay of the running averages of the gradient and of its square.
    #[default((0.9, 0.999))]
    pub betas: (f32, f32),
    /// Added to the denominator.
    #[default(1e-8)]
    pub eps: f32,
    /// Each step shrinks the parameters by this times `lr`.
    #[default(1e-2)]
    pub weight_decay: f32,
    /// Whether to raise the loss instead of lowering it.
    #[default(false)]
    pub maximize: bool,
    step: ScalarState,
    exp_avg: State,
    exp_avg_sq: State,
}

impl AdamW {
    fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
        param * (1.0 - self.lr * self.weight_decay) - adam_step(self, downhill(grad, self.maximize))
    }
}

/// RMSprop, as `torch.optim.RMSprop`.
#[optimizer]
#[requires(lr >= 0.0, alpha >= 0.0, eps >= 0.0, weight_decay >= 0.0, momentum >= 0.0)]
pub struct RmsProp {
    /// The learning rate.
    #[default(1e-2)]
    pub lr: f32,
    /// The decay of the running averages.
    #[default(0.99)]
    pub alpha: f32,
    /// Added to the denominator.
    #[default(1e-8)]
    pub eps: f32,
    /// The L2 penalty, which is added to the gradient.
    #[default(0.0)]
    pub weight_decay: f32,
    /// How much of the previous direction is kept.
    #[default(0.0)]
    pub momentum: f32,
    /// Whether to divide by the gradient's standard deviation instead of its root mean square.
    #[default(false)]
    pub centered: bool,
    /// Whether to raise the loss instead of lowering it.
    #[default(false)]
    pub maximize: bool,
    step: ScalarState,
    square_avg: State,
    // PyTorch has these two only with `momentum` and `centered`.
    #[if_absent(0.0)]
    momentum_buffer: State,
    #[if_absent(0.0)]
    grad_avg: State,
}

impl RmsProp {
    fn update(&mut self, param: Tensor, grad: Tensor) -> Tensor {
        let grad = penalised(grad, param, self.maximize, self.weight_decay);
        let (has_momentum, share) = (self.momentum > 0.0, 1.0 - self.alpha);
        self.step.assign(self.step + 1.0);
        self.square_avg.assign(self.alpha * self.square_avg + share * grad * grad);
        self.grad_avg.assign(if_else(self.centered, averaged(self.grad_avg, grad, share), self.grad_avg));
        let spread = if_else(self.centered, self.square_avg - self.grad_avg * self.grad_avg, self.square_avg);
        let scaled = grad / (spread.sqrt() + self.eps);
        let buffer = self.momentum * self.momentum_buffer + scaled;
        self.momentum_buffer.assign(if_else(has_momentum, buffer, self.momentum_buffer));
        param - unless_zero(self.lr, self.lr * if_else(has_momentum, buffer, scaled))
    }
}

fn downhill(grad: Tensor, maximize: _) -> Tensor {
    grad * if_else(maximize, -1.0, 1.0)
}

fn penalised(grad: Tensor, param: Tensor, maximize: _, weight_decay: f32) -> Tensor {
    downhill(grad, maximize) + unless_zero(weight_decay, weight_decay * param)
}

// The result is measured from the nearer end, so that a share of 1 leaves nothing of the old average.
fn averaged(average: Tensor, grad: Tensor, share: f32) -> Tensor {
    if_else(share < 0.5, average, grad) + if_else(share < 0.5, share, share - 1.0) * (grad - average)
}

// Advances the moments, and gives what to subtract from the parameter.
fn adam_step(adam: _, grad: Tensor) -> Tensor {
    let (beta1, beta2) = adam.betas;
    adam.step.assign(adam.step + 1.0);
    adam.exp_avg.assign(averaged(adam.exp_avg, grad, 1.0 - beta1));
    adam.exp_avg_sq.assign(beta2 * adam.exp_avg_sq + (1.0 - beta2) * grad * grad);
    // This is `1 - beta^step`, which would cancel in f32 if it were computed directly.
    let correction = |beta| -(adam.step * log1p(beta - 1.0)).expm1();
    let denominator = adam.exp_avg_sq.sqrt() * correction(beta2).rsqrt() + adam.eps;
    unless_zero(adam.lr, adam.lr / correction(beta1) * (adam.exp_avg / denominator))
}
