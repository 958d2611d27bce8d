//! Sliding windows and convolutions, for the library, which has checked their arguments.

use super::shapes::shaped;
use super::{Definition, define};
use crate::diagnostic::Result;
use crate::eval::{Evaluator, Value};
use std::rc::Rc;
use tensor_compiler::graph::{Convolution, Part, Slide};

pub const FOR_THE_LIBRARY: &[Definition] = &[
    // Each of the last dimensions becomes two: its outputs and its taps.
    define("windows", "input slides filler", |this, given| {
        let ((input, shape), slides) = (shaped(this, &given[0])?, slides(&given[1])?);
        let windows = this.graph.windows(input, shape.len() - slides.len(), &slides, given[2].as_number()?);
        this.graph.check_shape(&this.graph[windows].shape.clone())?;
        Ok(Value::Tensor(windows))
    }),
    define("convolve", "input weight slides groups shape", |this, given| convolve(this, given, Part::Output)),
    define("convolve_transposed", "weight input slides groups shape", |this, given| convolve(this, given, Part::Input)),
];

/// Each is written `(outputs, taps, step, dilation, padding)`.
fn slides(written: &Value) -> Result<Vec<Slide>> {
    let slide = |written: &Value| {
        let parts = written.as_list()?;
        let [taps, step, dilation, padding] = [1, 2, 3, 4].map(|position| parts[position].as_integer());
        Ok(Slide { outputs: parts[0].as_size()?, taps: taps?, step: step?, dilation: dilation?, padding: padding? })
    };
    written.as_list()?.iter().map(slide).collect()
}

fn convolve(this: &mut Evaluator, arguments: &[Value], part: Part) -> Result<Value> {
    let (inputs, shape) = ([this.tensor(&arguments[0])?, this.tensor(&arguments[1])?], arguments[4].as_sizes()?);
    let slides = slides(&arguments[2])?.try_into().expect("the library gives two slides");
    let convolution = Rc::new(Convolution { slides, groups: arguments[3].as_integer()? });
    this.graph.check_shape(&shape)?;
    Ok(Value::Tensor(this.graph.convolve(part, convolution, inputs, &shape)))
}
