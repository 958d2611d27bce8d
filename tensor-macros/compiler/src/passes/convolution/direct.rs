//! Convolutions as sums over windows, for groups whose matmuls would be tiny.
//!
//! The terms' axes are images, rows, kernel rows, columns, kernel columns, and then the channels of a group that are
//! written, those that are read, and the groups.

use super::{Lowering, backwards};
use crate::graph::{DType, Function, Layout, Op, Part, Reduction, Value, Window, WindowAxis, inverse};
use crate::kernel::views::is_consecutive;
use crate::size::Size;

/// The loops' order where lanes run along the groups. Neighbouring columns come last, since they share the most loads.
const ALONG_GROUPS: [usize; 8] = [0, 1, 5, 2, 6, 3, 4, 7];
/// The loops' order where lanes run along each channel's rows.
const ALONG_ROWS: [usize; 8] = [0, 7, 5, 6, 2, 4, 1, 3];

impl Lowering<'_> {
    pub fn is_direct(&self, part: Part, windows: &[WindowAxis; 2]) -> bool {
        if self.group_inputs.is(1) && (!self.groups.is(1) || (self.narrow.is_some() && self.group_outputs.is(1))) {
            return true;
        }
        // Here an input's gradient would multiply by inserted zeros.
        let inserts_zeros = part == Part::Input && windows.iter().any(|window| window.stride > 1);
        let channels = self.group_inputs.bound().max(self.group_outputs.bound());
        !inserts_zeros && !self.is_planar() && self.narrow.is_some_and(|narrow| channels <= narrow.most_channels)
    }

    /// Whether the groups are too few for the lanes, which then run along rows.
    fn is_planar(&self) -> bool {
        self.narrow.is_some_and(|narrow| self.groups.bound() < narrow.fewest_groups)
    }

    pub fn direct_output(&mut self, input: Value, weight: Value, windows: &[WindowAxis; 2]) -> Value {
        let weight = self.weight_of_terms(weight);
        self.convolve_directly(input, weight, windows)
    }

    pub fn direct_weight(&mut self, input: Value, output: Value, windows: &[WindowAxis; 2]) -> Value {
        let output = self.by_group(output, &[]);
        let [images, height, width, channels, groups] =
            self.graph[output].shape.clone().try_into().expect("it has five axes");
        let output =
            self.graph.reshape(output, &[images, height, Size::ONE, width, Size::ONE, channels, Size::ONE, groups]);
        let sums = self.sum_of_windows(input, output, windows, [0, 1, 3]);
        self.graph.permute(sums, &[7, 5, 6, 0, 1, 2, 3, 4])
    }

    pub fn direct_input(&mut self, weight: Value, output: Value, windows: &[WindowAxis; 2], sizes: &[Size]) -> Value {
        let has_multiplier = !self.group_outputs.is(1);
        let (output, windows) = self.unstrided(output, windows, |window| window.dilation > 1 || has_multiplier);
        if windows.iter().any(|window| window.stride > 1) {
            return self.strided_depthwise_input(weight, output, &windows, sizes);
        }
        let weight = self.weight_of_terms(weight);
        let flipped = [2, 4].into_iter().fold(weight, |weight, axis| self.graph.flip(weight, axis));
        let transposed = self.graph.permute(flipped, &[0, 1, 2, 3, 4, 6, 5, 7]);
        self.convolve_directly(output, transposed, &backwards(&windows, sizes))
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
        let weight = self.weight_of_terms(weight);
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

    fn convolve_directly(&mut self, image: Value, weight: Value, windows: &[WindowAxis; 2]) -> Value {
        let sums = self.sum_of_windows(image, weight, windows, [2, 4, 6]);
        self.graph.permute(sums, &[0, 1, 2, 3, 4, 7, 5, 6])
    }

    /// Sums each window times `factor` over those `axes` of the terms.
    fn sum_of_windows(&mut self, image: Value, factor: Value, windows: &[WindowAxis; 2], axes: [usize; 3]) -> Value {
        // Lanes along a row would have to test for padding one by one, so there the copy has it.
        let (padded, windows, order) = match self.is_planar() {
            true => (&windows[..], windows.clone().map(|window| WindowAxis { padding: 0, ..window }), ALONG_ROWS),
            false => (&[][..], windows.clone(), ALONG_GROUPS),
        };
        let grouped = self.by_group(image, padded);
        let graph = &mut *self.graph;
        let unfolded = graph.windows(grouped, 1, &windows, 0.0);
        let mut shape = graph[unfolded].shape.clone();
        shape.insert(5, Size::ONE);
        let unfolded = graph.reshape(unfolded, &shape);
        let factors = [unfolded, factor].map(|factor| graph.permute(factor, &order));
        let terms = graph.broadcast(Function::Mul, &factors).expect("the shapes broadcast");
        let sums = graph.reduce(Reduction::Sum, terms, &axes.map(|axis| inverse(&order)[axis]));
        graph.permute(sums, &inverse(&order))
    }

    /// `image` as `[N, H, W, channels of a group, groups]`, with the padding of `windows`. Each element is read many
    /// times, so it is copied unless the lanes' elements lie side by side.
    fn by_group(&mut self, image: Value, windows: &[WindowAxis]) -> Value {
        let [images, height, width, channels] = self.image_shape(image);
        let order = if self.is_planar() { [0, 4, 3, 1, 2] } else { [0, 1, 2, 3, 4] };
        let graph = &mut *self.graph;
        let grouped =
            graph.reshape(image, &[images, height, width, self.groups.clone(), channels.quotient(&self.groups)]);
        let mut grouped = graph.permute(grouped, &[0, 1, 2, 4, 3]);
        for (axis, window) in windows.iter().enumerate() {
            grouped = graph.pad(grouped, Window::new(1 + axis, window.padding.into(), 1), &window.span(), 0.0);
        }
        let nested = graph.permute(grouped, &order);
        let is_padded = matches!(graph[graph.base(nested)].op, Op::Pad(..)) && !windows.is_empty();
        if self.narrow.is_none() || (is_consecutive(graph, nested, 4) && !is_padded) {
            return grouped;
        }
        let copy = graph.copy(nested);
        graph.permute(copy, &inverse(&order))
    }

    /// The weight in the terms' axes, with neighbouring groups side by side in memory.
    fn weight_of_terms(&mut self, weight: Value) -> Value {
        let [_, inputs, down, across] = self.image_shape(weight);
        let (groups, outputs) = (self.groups.clone(), self.group_outputs.clone());
        let is_packed = outputs.is(1)
            && matches!(self.graph[weight].op, Op::Load(storage) if self.graph.storages[storage].layout == Layout::Panels(0));
        let grouped = self
            .graph
            .reshape(weight, &[groups.clone(), outputs.clone(), inputs.clone(), down.clone(), across.clone()]);
        let permuted = self.graph.permute(grouped, &[3, 4, 1, 2, 0]);
        let permuted = if is_packed { permuted } else { self.graph.copy(permuted) };
        self.graph.reshape(permuted, &[Size::ONE, Size::ONE, down, Size::ONE, across, outputs, inputs, groups])
    }
}
