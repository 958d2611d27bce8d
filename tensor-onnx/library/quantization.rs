// Quantised operators. They compute in floats, whose sums of codes are exact up to 2^24.

// A scale or a zero point, in a shape that broadcasts against `x`.
fn for_each_code(table: _, x: Tensor, axis: isize, block_size: usize) -> Tensor {
    if table == None {
        0.0
    } else if is_proved(table.numel() == 1) {
        table.reshape([]) as f32
    } else if block_size > 0 {
        table.repeat_interleave(block_size, axis).narrow(axis, 0, x.size(axis)) as f32
    } else if table.dim() == 1 {
        along(table, x, axis) as f32
    } else {
        table as f32
    }
}

fn saturated(codes: Tensor, element_type: &str) -> Tensor {
    let (least, greatest) = range_of(element_type);
    cast(codes.clamp(least as f32, greatest as f32) as i32, held_as(element_type))
}

pub fn QuantizeLinear(
    x: Tensor,
    y_scale: Tensor,
    #[default(None)] y_zero_point: _,
    #[default(1)] axis: isize,
    #[default(0)] block_size: usize,
    element_type: &str,
) -> Tensor {
    let [scale, zero_point] = [y_scale, y_zero_point].map(|table| for_each_code(table, x, axis, block_size));
    saturated((x / scale).round() + zero_point, element_type)
}

pub fn DequantizeLinear(
    x: Tensor,
    x_scale: Tensor,
    #[default(None)] x_zero_point: _,
    #[default(1)] axis: isize,
    #[default(0)] block_size: usize,
) -> Tensor {
    (x as f32 - for_each_code(x_zero_point, x, axis, block_size)) * for_each_code(x_scale, x, axis, block_size)
}

pub fn DynamicQuantizeLinear(x: Tensor) -> Outputs {
    let (least, greatest) = (minimum(x.amin(), 0.0), maximum(x.amax(), 0.0));
    let scale = if_else(least == greatest, 1.0, (greatest - least) / 255.0);
    let zero_point = saturated((-least / scale).round(), "uint8");
    [QuantizeLinear(x, scale, zero_point, element_type = "uint8"), scale, zero_point]
}

// The distance of each code from its zero point, which is one for all or one for each position along `axis`.
fn centred(codes: Tensor, zero_point: _, axis: isize) -> Tensor {
    codes as f32 - for_each_code(zero_point, codes, axis, 0)
}

pub fn MatMulInteger(
    a: Tensor,
    b: Tensor,
    #[default(None)] a_zero_point: _,
    #[default(None)] b_zero_point: _,
) -> Tensor {
    centred(a, a_zero_point, -2).matmul(centred(b, b_zero_point, -1)) as i32
}

pub fn ConvInteger(
    x: Tensor,
    w: Tensor,
    #[default(None)] x_zero_point: _,
    #[default(None)] w_zero_point: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(1)] group: usize,
    #[default(None)] kernel_shape: _,
) -> Tensor {
    // Winograd's algorithm leaves fractions.
    Conv(centred(x, x_zero_point, 1), centred(w, w_zero_point, 0), None, auto_pad, dilations, pads, strides, group)
        .round() as i32
}

pub fn QLinearMatMul(
    a: Tensor,
    a_scale: Tensor,
    a_zero_point: _,
    b: Tensor,
    b_scale: Tensor,
    b_zero_point: _,
    y_scale: Tensor,
    y_zero_point: Tensor,
    element_type: &str,
) -> Tensor {
    let factor = for_each_code(a_scale, a, -2, 0) * for_each_code(b_scale, b, -1, 0) / y_scale;
    saturated((MatMulInteger(a, b, a_zero_point, b_zero_point) * factor).round() + y_zero_point, element_type)
}

pub fn QLinearConv(
    x: Tensor,
    x_scale: Tensor,
    x_zero_point: _,
    w: Tensor,
    w_scale: Tensor,
    w_zero_point: _,
    y_scale: Tensor,
    y_zero_point: Tensor,
    #[default(None)] b: _,
    #[default("NOTSET")] auto_pad: &str,
    #[default(1)] dilations: _,
    #[default(None)] pads: _,
    #[default(1)] strides: _,
    #[default(1)] group: usize,
    #[default(None)] kernel_shape: _,
    element_type: &str,
) -> Tensor {
    let sums = ConvInteger(x, w, x_zero_point, w_zero_point, auto_pad, dilations, pads, strides, group);
    let factor = x_scale * for_each_code(w_scale, sums, 1, 0) / y_scale;
    saturated(((sums + for_each_code(b, sums, 1, 0)) * factor).round() + y_zero_point, element_type)
}
