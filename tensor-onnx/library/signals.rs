// Fourier transforms and their windows. A signal's last dimension has its real part, and perhaps an imaginary one.

pub fn DFT(
    input: Tensor,
    #[default(None)] dft_length: _,
    #[default(None)] axis: _,
    #[default(0)] inverse: isize,
    #[default(0)] onesided: isize,
    opset: usize,
) -> Tensor {
    let dim = axis_of(
        input,
        if axis != None {
            one_setting(axis, "axis")
        } else if opset < 20 {
            1
        } else {
            -2
        },
    );
    let points = if dft_length == None { None } else { one_setting(dft_length, "dft_length") };
    let complex = place(input, -1, 0, 2, 0.0);
    if inverse != 0 {
        return if onesided != 0 { complex.irfft(points, dim).unsqueeze(-1) } else { complex.ifft(points, dim) };
    } else if onesided != 0 && input.size(-1) == 1 {
        return input.squeeze(-1).rfft(points, dim);
    }
    let spectrum = complex.fft(points, dim);
    if onesided != 0 { spectrum.narrow(dim, 0, spectrum.size(dim) / 2 + 1) } else { spectrum }
}

pub fn STFT(
    signal: Tensor,
    frame_step: _,
    #[default(None)] window: _,
    #[default(None)] frame_length: _,
    #[default(1)] onesided: isize,
) -> Tensor {
    let length = if frame_length == None { window.size(0) } else { one_setting(frame_length, "frame_length") };
    let samples = if signal.dim() == 2 { signal.unsqueeze(-1) } else { signal };
    let frames = samples.unfold(1, length, one_setting(frame_step, "frame_step")).transpose(2, 3);
    DFT(if window == None { frames } else { frames * window.unsqueeze(1) }, onesided = onesided, opset = 20)
}

pub fn HannWindow(size: _, #[default(1)] periodic: isize, element_type: &str) -> Tensor {
    Cast(hann_window(one_setting(size, "size"), periodic != 0), element_type)
}

pub fn BlackmanWindow(size: _, #[default(1)] periodic: isize, element_type: &str) -> Tensor {
    Cast(blackman_window(one_setting(size, "size"), periodic != 0), element_type)
}

pub fn HammingWindow(
    size: _,
    #[default(1)] periodic: isize,
    opset: usize,
    #[default(if opset < 29 { 25.0 / 46.0 } else { 0.54 })] alpha: f32,
    #[default(if opset < 29 { 21.0 / 46.0 } else { 0.46 })] beta: f32,
    element_type: &str,
) -> Tensor {
    Cast(hamming_window(one_setting(size, "size"), periodic != 0, alpha, beta), element_type)
}
