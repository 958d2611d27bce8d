// Fourier transforms. A complex tensor has one more dimension at its end, for the real and the imaginary part, and `dim`
// does not count that one.

pub fn fft(
    input: Tensor,
    #[default(None)] n: _,
    #[default(-1)] dim: isize,
    #[default("backward")] norm: &str,
) -> Tensor {
    complex_transform(input, n, dim, norm, -1.0)
}

pub fn ifft(
    input: Tensor,
    #[default(None)] n: _,
    #[default(-1)] dim: isize,
    #[default("backward")] norm: &str,
) -> Tensor {
    complex_transform(input, n, dim, norm, 1.0)
}

fn complex_transform(input: Tensor, n: _, dim: isize, norm: &str, sign: f32) -> Tensor {
    let (axis, signals) = as_planes(input, dim);
    from_planes(transformed(resized_to(signals, n), sign, norm), axis)
}

pub fn rfft(
    input: Tensor,
    #[default(None)] n: _,
    #[default(-1)] dim: isize,
    #[default("backward")] norm: &str,
) -> Tensor {
    let signals = resized_to((input as f32).movedim(dim, -1).unsqueeze(-2), n);
    from_planes(transformed(signals, -1.0, norm).narrow(-1, 0, signals.size(-1) / 2 + 1), axis_of(input, dim))
}

// Each frequency also stands for its mirror image, except for the first and for one in the very middle.
pub fn irfft(
    input: Tensor,
    #[default(None)] n: _,
    #[default(-1)] dim: isize,
    #[default("backward")] norm: &str,
) -> Tensor {
    let (axis, spectra) = as_planes(input, dim);
    let length = if n == None { 2 * (spectra.size(-1) - 1) } else { n };
    assert!(length > 0, "`irfft` of {} would give no points", input.shape());
    let is_single = (iota(length / 2 + 1) == 0) | (2 * iota(length / 2 + 1) == length);
    let halves = resized_to(spectra, length / 2 + 1) * if_else(is_single, tensor([[1.0], [0.0]]), 2.0);
    transformed(resized_to(halves, length), 1.0, norm).select(-2, 0).movedim(-1, axis)
}

// Gives the axis that `dim` names, and `[.., 2, points]`.
fn as_planes(input: Tensor, dim: isize) -> _ {
    assert!(
        input.dim() >= 2 && input.size(-1) == 2,
        "a complex tensor ends in a dimension of 2, but this one is {}; for real numbers there is `rfft`",
        input.shape()
    );
    let axis = axis_of(input.select(-1, 0), dim);
    (axis, (input as f32).movedim(axis, -1))
}

fn from_planes(planes: Tensor, axis: usize) -> Tensor {
    planes.movedim(-1, axis)
}

// Cuts the last dimension to `n`, or fills it with zeros.
fn resized_to(signals: Tensor, n: _) -> Tensor {
    assert!(n == None || n > 0, "a transform has at least one point, not {n}");
    if n == None { signals } else { place(signals, -1, 0, n, 0.0) }
}

// `signals` is `[.., 2, points]`, or has one plane if it is real. `sign` is that of the exponent.
fn transformed(signals: Tensor, sign: f32, norm: &str) -> Tensor {
    check_option("norm", norm, ["backward", "ortho", "forward"]);
    let [planes, points] = signals.shape()[-2..];
    let divides = norm == if sign > 0.0 { "backward" } else { "forward" };
    let factor = if norm == "ortho" {
        rsqrt(points as f32)
    } else if divides {
        1.0 / points as f32
    } else {
        1.0
    };
    dft(signals.reshape([-1, planes, points]), sign).reshape(with_size(signals, -2, 2)) * factor
}

// Cooley and Tukey's algorithm, on `[rows, planes, points]`. Each step has a radix of up to 32, and is a matmul.
fn dft(x: Tensor, sign: f32) -> Tensor {
    let [rows, planes, points] = x.shape();
    if bound(points) <= 64 {
        return x.flatten(1).matmul(dft_matrix(points, planes, sign).t()).reshape([rows, 2, points]);
    }
    let suits = |radix| is_constant(points) && points % radix == 0 && (radix <= 16 || 16 * radix <= points);
    let radix = (2..33).fold(None, |found, radix| if suits(radix) { radix } else { found });
    if radix == None {
        return chirp_transform(x, sign);
    }
    let rest = points / radix;
    let coarse = dft_matrix(radix, planes, sign).matmul(x.reshape([rows, planes * radix, rest]));
    let twiddles = phasors(iota(radix).unsqueeze(1), iota(rest), points, sign);
    let turned = complex_product(coarse.reshape([rows, 2, radix, rest]).transpose(1, 2), twiddles.transpose(0, 1));
    dft(turned.flatten(0, 1), sign).reshape([rows, radix, 2, rest]).permute([0, 2, 3, 1]).flatten(2)
}

// Bluestein's algorithm, for a length that is bounded or has no small factor, convolves with a chirp.
fn chirp_transform(x: Tensor, sign: f32) -> Tensor {
    let points = x.size(2);
    let padded = 1 << doublings(2 * points - 1);
    let chirp = |positions, sign| phasors(positions, positions, 2 * points, sign);
    let weighted = complex_product(place(x, 1, 0, 2, 0.0), chirp(iota(points), sign));
    let distances = minimum(iota(padded), padded - iota(padded)) as u32;
    let filter = if_else(distances < points, chirp(distances, -sign), 0.0).unsqueeze(0);
    let product = complex_product(dft(place(weighted, 2, 0, padded, 0.0), -1.0), dft(filter, -1.0));
    complex_product(dft(product, 1.0).narrow(2, 0, points), chirp(iota(points), sign) / padded)
}

// The real matrix of `[2 * points, planes * points]` that transforms a column of planes.
fn dft_matrix(points: usize, planes: usize, sign: f32) -> Tensor {
    let roots = phasors(iota(points).unsqueeze(1), iota(points), points, sign);
    let turned = roots.flip(0) * tensor([-1.0, 1.0]).reshape([2, 1, 1]);
    (if planes == 1 { roots } else { cat([roots, turned], 2) }).flatten(0, 1)
}

// The planes of `exp(sign * 2πi * a * b / period)`. Whole turns are taken out exactly.
fn phasors(a: Tensor, b: Tensor, period: usize, sign: f32) -> Tensor {
    let steps = a.wrapping_mul(b).wrapping_sub(mul_div(a, b, period).wrapping_mul(period));
    let halves = 2.0 * steps / period as f32;
    stack([sin_pi(0.5 - halves), sign * sin_pi(halves)])
}

// The planes are the second dimension from the end.
fn complex_product(a: Tensor, b: Tensor) -> Tensor {
    a * b.narrow(-2, 0, 1) + a.flip(-2) * (b.narrow(-2, 1, 1) * tensor([[-1.0], [1.0]]))
}

// Gives `[.., frequencies, frames, 2]`.
pub fn stft(
    input: Tensor,
    n_fft: usize,
    #[default(n_fft / 4)] hop_length: usize,
    #[default(n_fft)] win_length: usize,
    #[default(ones(win_length))] window: Tensor,
    #[default(true)] center: bool,
    #[default("reflect")] pad_mode: &str,
    #[default(false)] normalized: bool,
    #[default(true)] onesided: bool,
) -> Tensor {
    assert!(input.dim() == 1 || input.dim() == 2, "`stft` takes a signal or a batch of them, not {}", input.shape());
    let signal = if center { input.pad([n_fft / 2; 2], pad_mode) } else { input };
    let frames = signal.unfold(-1, n_fft, hop_length) * centred_window(window, win_length, n_fft);
    let spectra = transformed(frames.unsqueeze(-2), -1.0, if normalized { "ortho" } else { "backward" });
    spectra.narrow(-1, 0, if onesided { n_fft / 2 + 1 } else { n_fft }).movedim(-1, -3)
}

pub fn istft(
    input: Tensor,
    n_fft: usize,
    #[default(n_fft / 4)] hop_length: usize,
    #[default(n_fft)] win_length: usize,
    #[default(ones(win_length))] window: Tensor,
    #[default(true)] center: bool,
    #[default(false)] normalized: bool,
    #[default(None)] length: _,
) -> Tensor {
    assert!(
        (input.dim() == 3 || input.dim() == 4) && (input.size(-3) == n_fft / 2 + 1 || input.size(-3) == n_fft),
        "`istft` takes [.., {}, frames, 2], not {}",
        n_fft / 2 + 1,
        input.shape()
    );
    assert!(0 < hop_length && hop_length <= win_length, "`hop_length` is from 1 to {win_length}, not {hop_length}");
    let (weights, count) = (centred_window(window, win_length, n_fft), input.size(-2));
    let frames = irfft(input.transpose(-3, -2), n_fft, -1, if normalized { "ortho" } else { "backward" }) * weights;
    let (whole, margin) = (n_fft + hop_length * (count - 1), if center { n_fft / 2 } else { 0 });
    let kept = if length == None { whole - 2 * margin } else { length.min(whole - margin) };
    let joined = |parts| overlap_add(parts, parts.dim() - 2, (count, n_fft, hop_length, 1, margin), kept);
    let envelope = joined(weights.square().expand([count, n_fft]));
    check((envelope >= 1e-11).all(), "the windows of `istft` must overlap so that each sample has some weight");
    resized_to(joined(frames) / envelope, length)
}

fn centred_window(window: Tensor, win_length: usize, n_fft: usize) -> Tensor {
    assert!(
        window.shape() == [win_length] && win_length <= n_fft,
        "`window` has `win_length` elements, at most {n_fft}, but that is {win_length} and it is {}",
        window.shape()
    );
    place(window as f32, 0, (n_fft - win_length) / 2, n_fft, 0.0)
}
