//! Lowers each part of a convolution to matmuls over an implicit im2col or, where each group has one input
//! channel, to sums over windows. Images are `[N, H, W, C]` here, and weights keep PyTorch's order.

use crate::graph::{Convolution, DType, Function, Graph, Layout, Op, Part, Reduction, Value, Window, WindowAxis};

use crate::size::Size;
use crate::target::ChannelsLast;
use std::rc::Rc;

/// `inputs` are the other two parts. `shape` is the result's, with its channels first.
pub(super) fn lower(
    graph: &mut Graph,
    part: Part,
    spec: &Convolution,
    inputs: [Value; 2],
    shape: &[Size],
    order: Option<ChannelsLast>,
) -> Value {
    let image = part.others().iter().position(|&other| other == Part::Input);
    let padded =
        image.zip(order).and_then(|(image, order)| Some((image, padded_channels(graph, inputs[image], spec, order)?)));
    let Some((image, channels)) = padded else { return lower_whole(graph, part, spec, inputs, shape, order.is_some()) };
    // The image and the weight both get the channels, and a weight's gradient loses them again.
    let (mut inputs, window) = (inputs, |axis: usize| Window::new(axis, Size::ZERO, 1));
    inputs[image] = graph.pad(inputs[image], window(3), &channels, 0.0);
    if part == Part::Output {
        inputs[1 - image] = graph.pad(inputs[1 - image], window(1), &channels, 0.0);
        return lower_whole(graph, part, spec, inputs, shape, true);
    }
    let whole = lower_whole(graph, part, spec, inputs, &[&shape[..1], &[channels], &shape[2..]].concat(), true);
    graph.slice(whole, window(1), &shape[1])
}

/// The channels that `image` should have, if that is more than it has.
fn padded_channels(graph: &Graph, image: Value, spec: &Convolution, order: ChannelsLast) -> Option<Size> {
    let (channels, pixels) = graph[image].shape.split_last().expect("an image has channels");
    let read_as = if graph.provenance.marks.may_round { DType::Bf16 } else { graph[image].dtype };
    let pack = order.pack_bytes / read_as.bytes() as i64;
    let is_worthwhile = spec.groups == 1
        && spec.axes.iter().any(|axis| axis.kernel_size > 1)
        && Size::product(pixels).bound() >= order.pads_from_pixels;
    Some(channels.quotient_up(pack) * pack).filter(|padded| is_worthwhile && padded != channels)
}

fn lower_whole(
    graph: &mut Graph,
    part: Part,
    spec: &Convolution,
    inputs: [Value; 2],
    shape: &[Size],
    is_channels_last: bool,
) -> Value {
    let weight = part.others().iter().position(|&other| other == Part::Weight);
    let weight = weight.map_or(shape, |position| &graph[inputs[position]].shape);
    let groups = Size::from(spec.groups);
    let (group_outputs, group_inputs) = (weight[0].quotient(&groups), weight[1].clone());
    let is_depthwise = spec.groups > 1 && group_inputs.is(1);
    let mut lowering = Lowering { graph, groups, group_inputs, group_outputs, is_depthwise, is_channels_last };
    let result = match part {
        Part::Output => lowering.output(inputs[0], inputs[1], &spec.axes),
        Part::Input => lowering.input(inputs[0], inputs[1], &spec.axes, &shape[2..]),
        Part::Weight => {
            let weight = lowering.weight(inputs[0], inputs[1], &spec.axes);
            if is_depthwise || !is_channels_last {
                return graph.reshape(weight, shape);
            }
            let by_position = graph.reshape(weight, &[0, 2, 3, 1].map(|axis| shape[axis].clone()));
            return graph.permute(by_position, &[0, 3, 1, 2]);
        }
    };
    graph.reshape(result, &[0, 2, 3, 1].map(|axis| shape[axis].clone()))
}

/// Each method gives its result's elements in the right order, and the caller reshapes them.
struct Lowering<'a> {
    graph: &'a mut Graph,
    groups: Size,
    group_inputs: Size,
    group_outputs: Size,
    is_depthwise: bool,
    is_channels_last: bool,
}

impl Lowering<'_> {
    fn output(&mut self, input: Value, weight: Value, windows: &[WindowAxis; 2]) -> Value {
        if self.is_depthwise {
            let weight = self.depthwise_weight(weight);
            return self.sum_of_windows(input, weight, windows, &[2, 4]);
        }
        let weight = if self.is_channels_last { self.graph.permute(weight, &[0, 2, 3, 1]) } else { weight };
        let features = Size::product(&self.graph[weight].shape[1..]);
        let matrix = self.graph.reshape(weight, &[self.groups.clone(), self.group_outputs.clone(), features]);
        let matrix = self.graph.transpose(matrix);
        self.multiply_im2col(input, matrix, windows)
    }

    fn weight(&mut self, input: Value, output: Value, windows: &[WindowAxis; 2]) -> Value {
        let [images, height, width, _] = self.image_shape(output);
        let channels = [self.groups.clone(), self.group_outputs.clone()];
        if self.is_depthwise {
            let output =
                self.graph.reshape(output, &[&[images, height, Size::ONE, width, Size::ONE][..], &channels].concat());
            let sums = self.sum_of_windows(input, output, windows, &[0, 1, 3]);
            return self.graph.permute(sums, &[5, 6, 0, 1, 2, 3, 4]);
        }
        let output = self.graph.reshape(output, &[&[images * height * width][..], &channels].concat());
        let (im2col, output) = (self.im2col(input, windows, true), self.graph.permute(output, &[1, 0, 2]));
        let matmul = self.graph.batched_matmul(im2col, output);
        self.graph.transpose(matmul)
    }

    /// A phase is a set of input positions that are equal modulo the stride, which all meet the same weights. So each
    /// phase is a convolution of the output with a stride of 1, and none multiplies by inserted zeros.
    fn input(&mut self, weight: Value, mut output: Value, windows: &[WindowAxis; 2], sizes: &[Size]) -> Value {
        let mut windows = windows.clone();
        for (axis, window) in windows.iter_mut().enumerate() {
            if window.stride > 1 && (window.dilation > 1 || (self.is_depthwise && !self.group_outputs.is(1))) {
                let length = (&window.output_size - 1) * window.stride + 1;
                output = self.graph.pad(output, Window::new(1 + axis, Size::ZERO, window.stride), &length, 0.0);
                window.stride = 1;
            }
        }
        let strides = [windows[0].stride, windows[1].stride];
        if self.is_depthwise && strides != [1, 1] {
            return self.strided_depthwise_input(weight, output, &windows, sizes);
        }
        let rounds = [0, 1].map(|axis| {
            let WindowAxis { stride, padding, .. } = windows[axis];
            (&sizes[axis] + padding.rem_euclid(stride)).quotient_up(stride)
        });
        // The window over the output, for the phase that starts at the kernel's position `first`.
        let backwards = |axis: usize, first: i64| {
            let WindowAxis { kernel_size, stride, dilation, padding, .. } = windows[axis];
            let kernel_size = (kernel_size - first + stride - 1) / stride;
            WindowAxis {
                output_size: rounds[axis].clone(),
                kernel_size,
                stride: 1,
                dilation,
                padding: (kernel_size - 1) * dilation - padding.div_euclid(stride),
            }
        };
        if self.is_depthwise {
            let weight = self.depthwise_weight(weight);
            let flipped = [2, 4].into_iter().fold(weight, |weight, axis| self.graph.flip(weight, axis));
            return self.sum_of_windows(output, flipped, &[backwards(0, 0), backwards(1, 0)], &[2, 4, 6]);
        }

        // Phases with equal kernel sizes are just more columns of one matmul.
        let together =
            if windows.iter().all(|window| window.kernel_size % window.stride == 0) { strides } else { [1, 1] };
        let images = self.graph[output].shape[0].clone();
        let firsts = |axis: usize| (0..strides[axis]).step_by(together[axis] as usize);
        let mut phases = Vec::new();
        for first in firsts(0).flat_map(|row| firsts(1).map(move |column| [row, column])) {
            let phase = [backwards(0, first[0]), backwards(1, first[1])];
            let (count, groups, inputs) =
                (Size::from(together[0] * together[1]), self.groups.clone(), self.group_inputs.clone());
            let shape = [images.clone(), rounds[0].clone(), rounds[1].clone(), count.clone(), &groups * &inputs];
            if phase.iter().any(|window| window.kernel_size == 0) {
                phases.push(self.graph.constant(0.0, &shape, self.graph[output].dtype));
                continue;
            }
            let chosen_positions = [0, 1].map(|axis| WindowAxis {
                output_size: together[axis].into(),
                kernel_size: phase[axis].kernel_size,
                stride: 1,
                dilation: strides[axis],
                padding: -first[axis],
            });
            let matrix = self.backwards_matrix(weight, &chosen_positions);
            let matmul = self.multiply_im2col(output, matrix, &phase);
            let matmul = self.graph.reshape(matmul, &[Size::product(&shape[..3]), groups, count, inputs]);
            let matmul = self.graph.permute(matmul, &[0, 2, 1, 3]);
            phases.push(self.graph.reshape(matmul, &shape));
        }

        let (joined, channels) = (self.graph.concat(&phases, 3), &self.groups * &self.group_inputs);
        let ([height, width], [down, across]) = (rounds, strides.map(Size::from));
        let whole = [images.clone(), &height * &down, &width * &across, channels.clone()];
        let apart = self.graph.reshape(joined, &[images, height, width, down, across, channels]);
        let interleaved = self.graph.permute(apart, &[0, 1, 3, 2, 4, 5]);
        (0..2).fold(self.graph.reshape(interleaved, &whole), |whole, axis| {
            let start = windows[axis].padding.rem_euclid(strides[axis]);
            self.graph.slice(whole, Window::new(1 + axis, start.into(), 1), &sizes[axis])
        })
    }

    /// One sum serves all phases, so that it writes the pixels in order. Each phase's kernel is padded to one size.
    fn strided_depthwise_input(
        &mut self,
        weight: Value,
        output: Value,
        windows: &[WindowAxis; 2],
        sizes: &[Size],
    ) -> Value {
        // Position `stride * round + phase` meets the outputs from `round - before` to `round + after`.
        let reach = |&WindowAxis { kernel_size, stride, dilation, padding, .. }: &WindowAxis| {
            (((kernel_size - 1) * dilation - padding).div_euclid(stride), (stride - 1 + padding).div_euclid(stride))
        };
        let over_outputs = [0, 1].map(|axis| {
            let (WindowAxis { kernel_size, stride, dilation, .. }, (before, after)) =
                (windows[axis].clone(), reach(&windows[axis]));
            let kernel_size = if stride == 1 { kernel_size } else { (before + after + 1).max(1) };
            WindowAxis {
                output_size: sizes[axis].quotient_up(stride),
                kernel_size,
                stride: 1,
                dilation,
                padding: before,
            }
        });
        let over_weights = [0, 1].map(|axis| {
            let (&WindowAxis { stride, padding, .. }, taps) = (&windows[axis], over_outputs[axis].kernel_size);
            let padding = if stride == 1 { 0 } else { stride * (taps - 1 - over_outputs[axis].padding) - padding };
            WindowAxis { output_size: stride.into(), kernel_size: taps, stride: 1, dilation: stride, padding }
        });
        let (images, [_, _, down, across]) = (self.graph[output].shape[0].clone(), self.image_shape(weight));
        let weight = self.depthwise_weight(weight);
        let graph = &mut *self.graph;

        // The axes are images, then rounds, phases and taps down, the same across, and channels.
        let weight = graph.reshape(weight, &[down.clone(), across.clone(), self.groups.clone()]);
        let ones = graph.constant(1.0, &[down, across, Size::ONE], DType::F32);
        let [weight, ones] = [weight, ones].map(|kernel| {
            let phases = graph.windows(kernel, 0, &over_weights, 0.0);
            let flipped = [1, 3].into_iter().fold(phases, |kernel, axis| graph.flip(kernel, axis));
            let shape = graph[flipped].shape.clone();
            graph.reshape(flipped, &[&[Size::ONE, Size::ONE], &shape[..2], &[Size::ONE], &shape[2..]].concat())
        });

        let unfolded = graph.windows(output, 1, &over_outputs, 0.0);
        let shape = graph[unfolded].shape.clone();
        let unfolded =
            graph.reshape(unfolded, &[&shape[..2], &[Size::ONE], &shape[2..4], &[Size::ONE], &shape[4..]].concat());
        let zero = graph.constant(0.0, &[], DType::F32);
        let is_real = graph.broadcast(Function::Lt, &[zero, ones]).expect("a scalar broadcasts");
        // An infinity must not meet a weight that is only padding.
        let met = graph.broadcast(Function::Select, &[is_real, unfolded, zero]).expect("the shapes broadcast");
        let terms = graph.broadcast(Function::Mul, &[met, weight]).expect("the shapes broadcast");
        let sums = graph.reduce(Reduction::Sum, terms, &[3, 6]);

        let [height, width] = [0, 1].map(|axis| &over_outputs[axis].output_size * windows[axis].stride);
        let whole = graph.reshape(sums, &[images, height, width, self.groups.clone()]);
        (0..2).fold(whole, |whole, axis| graph.slice(whole, Window::new(1 + axis, Size::ZERO, 1), &sizes[axis]))
    }

    /// For each group, a matrix of output channels and reversed kernel positions by phases and input channels.
    fn backwards_matrix(&mut self, weight: Value, chosen_positions: &[WindowAxis; 2]) -> Value {
        let chosen = self.graph.windows(weight, 2, chosen_positions, 0.0);
        let flipped = [3, 5].into_iter().fold(chosen, |chosen, axis| self.graph.flip(chosen, axis));
        let permuted = if self.is_channels_last {
            let by_group =
                [&[self.groups.clone(), self.group_outputs.clone()], &self.graph[flipped].shape[1..]].concat();
            let by_group = self.graph.reshape(flipped, &by_group);
            self.graph.permute(by_group, &[0, 4, 6, 1, 3, 5, 2])
        } else {
            self.graph.permute(flipped, &[0, 3, 5, 2, 4, 1])
        };

        let k = &self.group_outputs * (chosen_positions[0].kernel_size * chosen_positions[1].kernel_size);
        let columns = &self.group_inputs * &chosen_positions[0].output_size * &chosen_positions[1].output_size;
        // The copy comes before the reshape, while each axis is still a loop of its own.
        let is_pointwise = self.graph[weight].shape[2..].iter().all(|size| size.is(1));
        let permuted = if is_pointwise { permuted } else { self.graph.copy(permuted) };
        self.graph.reshape(permuted, &[self.groups.clone(), k, columns])
    }

    /// The result's axes are the pixels, the groups and the columns of `matrix`.
    fn multiply_im2col(&mut self, image: Value, matrix: Value, windows: &[WindowAxis; 2]) -> Value {
        let im2col = self.im2col(image, windows, false);
        let matmul = self.graph.batched_matmul(im2col, matrix);
        self.graph.permute(matmul, &[1, 0, 2])
    }

    /// For each group, a matrix of pixels by channels and kernel positions, or its transpose.
    fn im2col(&mut self, image: Value, windows: &[WindowAxis; 2], is_transposed: bool) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let (groups, channels) = (self.groups.clone(), channels.quotient(&self.groups));
        let pixels = &images * &windows[0].output_size * &windows[1].output_size;
        let mut shape = vec![groups.clone(), pixels, &channels * (windows[0].kernel_size * windows[1].kernel_size)];
        let is_pointwise = windows.iter().zip([&height, &width]).all(|(window, size)| {
            (window.kernel_size, window.stride, window.padding) == (1, 1, 0) && window.output_size == *size
        });
        let grouped = self.graph.reshape(image, &[images, height, width, groups, channels]);
        let grouped = self.graph.permute(grouped, &[3, 0, 1, 2, 4]);
        if is_pointwise {
            let matrix = self.graph.reshape(grouped, &shape);
            return if is_transposed { self.graph.transpose(matrix) } else { matrix };
        }
        if is_transposed {
            shape.swap(1, 2);
        }
        self.graph.derive(
            Op::Im2col { axes: Rc::new(windows.clone()), is_transposed, is_channels_last: self.is_channels_last },
            grouped,
            shape,
        )
    }

    /// Sums each window times `factor` over `axes`. The axes are images, rows, kernel rows, columns, kernel columns,
    /// groups, and channels in a group.
    fn sum_of_windows(&mut self, image: Value, factor: Value, windows: &[WindowAxis; 2], axes: &[usize]) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let grouped =
            self.graph.reshape(image, &[images, height, width, self.groups.clone(), channels.quotient(&self.groups)]);
        let unfolded = self.graph.windows(grouped, 1, windows, 0.0);
        let mut shape = self.graph[unfolded].shape.clone();
        shape[6] = self.group_outputs.clone();
        let factors = [unfolded, factor].map(|factor| self.graph.expand(factor, &shape));
        let terms = self.graph.apply(Function::Mul, &factors);
        self.graph.reduce(Reduction::Sum, terms, axes)
    }

    /// The weight in the axes of `sum_of_windows`, with neighbouring channels side by side in memory.
    fn depthwise_weight(&mut self, weight: Value) -> Value {
        let [_, _, down, across] = self.image_shape(weight);
        let is_packed = matches!(self.graph[weight].op, Op::Load(storage) if self.graph.storages[storage].layout == Layout::Panels(0));
        let permuted = self.graph.permute(weight, &[1, 2, 3, 0]);
        let permuted = if is_packed { permuted } else { self.graph.copy(permuted) };
        let (groups, outputs) = (self.groups.clone(), self.group_outputs.clone());
        self.graph.reshape(permuted, &[Size::ONE, Size::ONE, down, Size::ONE, across, groups, outputs])
    }

    fn image_shape(&self, image: Value) -> [Size; 4] {
        self.graph[image].shape.clone().try_into().expect("a convolution's parts have four axes")
    }
}
