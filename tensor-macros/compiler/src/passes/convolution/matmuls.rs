//! Convolutions as matmuls, most of them over an implicit im2col.

use super::{Lowering, backwards};
use crate::graph::layout::PANEL;
use crate::graph::{Op, Reduction, Value, Window, WindowAxis};
use crate::size::Size;
use std::rc::Rc;

impl Lowering<'_> {
    pub fn output(&mut self, input: Value, weight: Value, windows: &[WindowAxis; 2]) -> Value {
        let weight = if self.is_channels_last { self.graph.permute(weight, &[0, 2, 3, 1]) } else { weight };
        let features = Size::product(&self.graph[weight].shape[1..]);
        let matrix = self.graph.reshape(weight, &[self.groups.clone(), self.group_outputs.clone(), features]);
        let matrix = self.graph.transpose(matrix);
        self.multiply_im2col(input, matrix, windows)
    }

    pub fn weight(&mut self, input: Value, output: Value, windows: &[WindowAxis; 2]) -> Value {
        let [_, height, width, channels] = self.image_shape(input);
        let has_neighbours = windows.iter().all(|window| window.stride == 1) && area(windows) > 1;
        if !(has_neighbours && self.is_narrow(&self.group_outputs) && channels.bound() > 2 * self.group_outputs.bound())
        {
            return self.correlate(input, output, windows);
        }
        // The images change places, so that the lanes run along the input's many channels.
        let swapped = self.correlate(output, input, &backwards(windows, &[height, width]));
        let flipped = [2, 3].into_iter().fold(swapped, |swapped, axis| self.graph.flip(swapped, axis));
        self.graph.permute(flipped, &[1, 0, 2, 3])
    }

    /// The gradient of the weight that takes `input` to `output`, in that weight's shape.
    fn correlate(&mut self, input: Value, output: Value, windows: &[WindowAxis; 2]) -> Value {
        let ([.., inputs], [images, height, width, outputs]) = (self.image_shape(input), self.image_shape(output));
        let grouped = [images * height * width, self.groups.clone(), outputs.quotient(&self.groups)];
        let output = self.graph.reshape(output, &grouped);
        let (im2col, output) = (self.im2col(input, windows, true), self.graph.permute(output, &[1, 0, 2]));
        let matmul = self.graph.batched_matmul(im2col, output);
        let (filters, inputs) = (self.graph.transpose(matmul), inputs.quotient(&self.groups));
        let [down, across] = [0, 1].map(|axis| Size::from(windows[axis].kernel_size));
        if !self.is_channels_last {
            return self.graph.reshape(filters, &[outputs, inputs, down, across]);
        }
        let by_position = self.graph.reshape(filters, &[outputs, down, across, inputs]);
        self.graph.permute(by_position, &[0, 3, 1, 2])
    }

    /// A phase is a set of input positions that are equal modulo the stride, which all meet the same weights. So each
    /// phase is a convolution of the output with a stride of 1, and none multiplies by inserted zeros.
    pub fn input(&mut self, weight: Value, output: Value, windows: &[WindowAxis; 2], sizes: &[Size]) -> Value {
        let (output, windows) = self.unstrided(output, windows, |window| window.dilation > 1);
        let strides = [windows[0].stride, windows[1].stride];
        let rounds = [0, 1].map(|axis| {
            let WindowAxis { stride, padding, .. } = windows[axis];
            (&sizes[axis] + padding.rem_euclid(stride)).quotient_up(stride)
        });
        // The window over the output, for the phase that starts at the kernel's position `first`.
        let over_output = |axis: usize, first: i64| {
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

        // Phases with equal kernel sizes are just more columns of one matmul.
        let together =
            if windows.iter().all(|window| window.kernel_size % window.stride == 0) { strides } else { [1, 1] };
        let images = self.graph[output].shape[0].clone();
        let firsts = |axis: usize| (0..strides[axis]).step_by(together[axis] as usize);
        let mut phases = Vec::new();
        for first in firsts(0).flat_map(|row| firsts(1).map(move |column| [row, column])) {
            let phase = [over_output(0, first[0]), over_output(1, first[1])];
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

        let k = &self.group_outputs * area(chosen_positions);
        let columns = &self.group_inputs * &chosen_positions[0].output_size * &chosen_positions[1].output_size;
        // The copy comes before the reshape, while each axis is still a loop of its own.
        let is_pointwise = self.graph[weight].shape[2..].iter().all(|size| size.is(1));
        let permuted = if is_pointwise { permuted } else { self.graph.copy(permuted) };
        self.graph.reshape(permuted, &[self.groups.clone(), k, columns])
    }

    /// The result's axes are the pixels, the groups and the columns of `matrix`.
    fn multiply_im2col(&mut self, image: Value, matrix: Value, windows: &[WindowAxis; 2]) -> Value {
        if self.gains_from_shifting(image, matrix, windows) {
            return self.multiply_and_shift(image, matrix, windows);
        }
        let im2col = self.im2col(image, windows, false);
        let matmul = self.graph.batched_matmul(im2col, matrix);
        self.graph.permute(matmul, &[1, 0, 2])
    }

    /// Whether a matmul with so few columns would leave most lanes idle, and may be replaced.
    fn is_narrow(&self, columns: &Size) -> bool {
        let is_few = self.narrow.is_some_and(|narrow| columns.bound() <= narrow.most_channels);
        is_few && self.groups.is(1) && !self.is_channels_last
    }

    /// Compares the operations on whole panels that an output pixel takes in each way.
    fn gains_from_shifting(&self, image: Value, matrix: Value, windows: &[WindowAxis; 2]) -> bool {
        let (channels, columns) = (self.graph[image].shape[3].bound(), &self.graph[matrix].shape[2]);
        let panels = (columns * area(windows)).quotient_up(PANEL).bound() * windows[0].stride * windows[1].stride;
        let shifting = panels * (channels + 8) + 6 * area(windows) + 24;
        self.is_narrow(columns) && shifting < channels * area(windows)
    }

    /// As `multiply_im2col`, by kn2row: one matmul has columns for every position of the kernel, which fill its
    /// lanes. Each output then adds the products of its window's pixels.
    fn multiply_and_shift(&mut self, image: Value, matrix: Value, windows: &[WindowAxis; 2]) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let (graph, [down, across]) = (&mut *self.graph, [0, 1].map(|axis| Size::from(windows[axis].kernel_size)));
        let columns = graph[matrix].shape[2].clone();
        let matrix = graph.copy(matrix);
        let matrix = graph.reshape(matrix, &[channels.clone(), &columns * area(windows)]);
        let matrices = graph.expand(matrix, &[images.clone(), channels.clone(), &columns * area(windows)]);
        let pixels = graph.reshape(image, &[images.clone(), &height * &width, channels]);
        let products = graph.batched_matmul(pixels, matrices);
        let products = graph.reshape(products, &[images, height, width, down, across, columns.clone()]);
        let products = graph.permute(products, &[0, 1, 3, 2, 4, 5]);
        let terms =
            [0, 1].into_iter().fold(products, |terms, axis| graph.slid(terms, 1 + 2 * axis, &windows[axis], 0.0));
        let sums = graph.reduce(Reduction::Sum, terms, &[2, 4]);
        graph.reshape(sums, &[Size::product(&graph[sums].shape[..4]), Size::ONE, columns])
    }

    /// For each group, a matrix of pixels by channels and kernel positions, or its transpose.
    fn im2col(&mut self, image: Value, windows: &[WindowAxis; 2], is_transposed: bool) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let (groups, channels) = (self.groups.clone(), channels.quotient(&self.groups));
        let pixels = &images * &windows[0].output_size * &windows[1].output_size;
        let mut shape = vec![groups.clone(), pixels, &channels * area(windows)];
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
}

fn area(windows: &[WindowAxis; 2]) -> i64 {
    windows[0].kernel_size * windows[1].kernel_size
}
