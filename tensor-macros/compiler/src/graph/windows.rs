//! Adds the nodes of sliding windows, and of the convolutions that sum over them.

use super::{Convolution, Graph, Node, Op, Part, Value, Window, WindowAxis};
use crate::size::Size;
use std::rc::Rc;

impl Graph {
    /// `inputs` are the other two parts, and all three shapes fit `convolution`.
    pub fn convolve(&mut self, part: Part, convolution: Rc<Convolution>, inputs: [Value; 2], shape: &[Size]) -> Value {
        let dtype = self[inputs[0]].dtype;
        self.push(Node { op: Op::Convolve(part, convolution), inputs: inputs.into(), shape: shape.to_vec(), dtype })
    }

    /// Turns each axis from `first` on into two: its outputs, and the positions in a window. Padding holds `filler`.
    pub fn windows(&mut self, mut x: Value, first: usize, axes: &[WindowAxis], filler: f64) -> Value {
        // Windows that tile an axis only cut it up, so their gradient needs no sum.
        let tiles = |window: &WindowAxis| window.kernel_size == window.stride && window.dilation == 1;
        for (offset, window) in axes.iter().enumerate().filter(|(_, window)| tiles(window)) {
            x = self.pad(x, Window::new(first + offset, window.padding.into(), 1), &window.span(), filler);
        }
        let shape = self[x].shape.clone();
        let with_positions = |sheared: &dyn Fn(&WindowAxis) -> i64| {
            let pairs = axes.iter().zip(&shape[first..]).flat_map(|(window, size)| match tiles(window) {
                true => [window.output_size.clone(), window.kernel_size.into()],
                false => [size.clone(), sheared(window).into()],
            });
            [&shape[..first], &pairs.collect::<Vec<_>>(), &shape[first + axes.len()..]].concat()
        };
        x = self.reshape(x, &with_positions(&|_| 1));
        x = self.expand(x, &with_positions(&|window| window.kernel_size));
        for (offset, window) in axes.iter().enumerate().filter(|(_, window)| !tiles(window)) {
            x = self.slid(x, first + 2 * offset, window, filler);
        }
        x
    }

    /// `axis` of `x` counts inputs, and the next one counts a window's positions. In the result, `axis` counts outputs.
    pub(crate) fn slid(&mut self, x: Value, axis: usize, window: &WindowAxis, filler: f64) -> Value {
        let padded = self.pad(x, Window::new(axis, window.padding.into(), 1), &window.span(), filler);
        let sheared =
            Window { shear: Some((axis + 1, window.dilation)), ..Window::new(axis, Size::ZERO, window.stride) };
        self.slice(padded, sheared, &window.output_size)
    }

    /// Applies `change`, which may add batch axes, to an operand or to the image beneath its im2col.
    pub(crate) fn beneath_im2col(&mut self, operand: Value, change: impl FnOnce(&mut Graph, Value) -> Value) -> Value {
        let Node { op: op @ Op::Im2col { .. }, inputs, shape, .. } = self[operand].clone() else {
            return change(self, operand);
        };
        let image = change(self, inputs[0]);
        let batch = &self[image].shape[..self[image].shape.len() - 4];
        self.derive(op, image, [batch, &shape[shape.len() - 2..]].concat())
    }
}
