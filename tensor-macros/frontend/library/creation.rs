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

// By the method of Box and Muller.
pub fn randn(size: _) -> Tensor {
    (-2.0 * (-rand(size)).log1p()).sqrt() * (f32::consts::TAU * rand(size)).cos()
}

pub fn randn_like(input: Tensor) -> Tensor {
    randn(input.shape())
}

pub fn eye(n: usize, #[default(n)] m: usize, #[default(f32)] dtype: DType) -> Tensor {
    cast(iota(n).unsqueeze(1) == iota(m), dtype)
}

pub fn arange(
    #[default(0)] start: usize,
    #[default(None)] end: _,
    #[default(1)] step: usize,
    #[default(u32)] dtype: DType,
) -> Tensor {
    let (first, past) = if end == None { (0, start) } else { (start, end) };
    assert!(step > 0, "`arange` needs a positive step, not {step}");
    cast(iota((past - first + step - 1) / step) * step, dtype) + first
}
