//! Sliding windows and convolutions, for the library, which has checked their arguments.

use super::shapes::shaped;
use crate::diagnostic::Result;
use crate::eval::{Definition, Evaluator, Value, define};
use std::rc::Rc;
use tensor_compiler::graph::{Convolution, Part, WindowAxis};

pub const FOR_THE_LIBRARY: &[Definition] = &[
    // Each of the last dimensions becomes two: its outputs, and the positions in a window.
    define("windows", "input axes filler", |this, given| {
        let ((input, shape), axes) = (shaped(this, &given[0])?, axes(&given[1])?);
        let windows = this.graph.windows(input, shape.len() - axes.len(), &axes, given[2].as_number()?);
        this.graph.check_shape(&this.graph[windows].shape.clone())?;
        Ok(Value::Tensor(windows))
    }),
    define("convolve", "input weight axes groups shape", |this, given| convolve(this, given, Part::Output)),
    define("convolve_transposed", "weight input axes groups shape", |this, given| convolve(this, given, Part::Input)),
];

/// Reads window axes, each written `(output_size, kernel_size, stride, dilation, padding)`.
fn axes(written: &Value) -> Result<Vec<WindowAxis>> {
    let axis = |written: &Value| {
        let parts = written.as_list()?;
        let [kernel_size, stride, dilation, padding] = [1, 2, 3, 4].map(|position| parts[position].as_integer());
        Ok(WindowAxis {
            output_size: parts[0].as_size()?,
            kernel_size: kernel_size?,
            stride: stride?,
            dilation: dilation?,
            padding: padding?,
        })
    };
    written.as_list()?.iter().map(axis).collect()
}

fn convolve(this: &mut Evaluator, arguments: &[Value], part: Part) -> Result<Value> {
    let (inputs, shape) = ([this.tensor(&arguments[0])?, this.tensor(&arguments[1])?], arguments[4].as_sizes()?);
    let axes = axes(&arguments[2])?.try_into().expect("the library gives two axes");
    let convolution = Rc::new(Convolution { axes, groups: arguments[3].as_integer()? });
    this.graph.check_shape(&shape)?;
    Ok(Value::Tensor(this.graph.convolve(part, convolution, inputs, &shape)))
}
