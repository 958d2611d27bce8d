//! A graph as text, one node a line.

use super::{Graph, Movement, Op, Window};
use crate::size::ShapeText;
use std::fmt;

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for value in self.values() {
            let node = &self[value];
            let op = match &node.op {
                Op::Load(storage) => format!("load {}", self.storages[*storage].name),
                Op::Constant(number) => number.get().to_string(),
                Op::Size(size) => size.to_string(),
                Op::Iota => "iota".into(),
                Op::Apply(function) => function.name().into(),
                Op::Reduce(reduction, _) => format!("{reduction:?}").to_lowercase(),
                Op::Move(Movement::Reshape) => "reshape".into(),
                Op::Move(Movement::Permute(order)) => format!("permute{order:?}"),
                Op::Move(Movement::Expand) => "expand".into(),
                Op::Move(Movement::Slice(window)) => format!("slice[{window}]"),
                Op::Pad(window, filler) => format!("pad[{window} with {}]", filler.get()),
                Op::Matmul => "matmul".into(),
                Op::Move(Movement::Flip(axis)) => format!("flip[{axis}]"),
                Op::Concat(axis) => format!("concat[{axis}]"),
                Op::Gather(axis) => format!("gather[{axis}]"),
                Op::Scatter(axis, landing) => format!("scatter[{axis}, {landing:?}]").to_lowercase(),
                Op::Attention(_, None) => "attention".into(),
                Op::Attention(_, Some(position)) => format!("attention_gradient[{position}]"),
                Op::Attend(_, is_backward) => if *is_backward { "attend_backward" } else { "attend" }.into(),
                Op::Scan(scan) => format!("scan[{}] {{\n{}}}", scan.length, scan.body),
                Op::Result(position) => format!("result[{position}]"),
                Op::Placeholder => "placeholder".into(),
                Op::Convolve(part, _) => format!("convolve[{part:?}]").to_lowercase(),
                Op::Detach => "detach".into(),
                Op::Surrogate => "surrogate".into(),
                Op::Patches { .. } => "patches".into(),
                Op::Partials(run) => format!("partials[{run}]"),
            };
            let inputs: String = node.inputs.iter().map(|input| format!(" %{}", input.0)).collect();
            writeln!(f, "%{}: {}{} = {op}{inputs}", value.0, node.dtype.name(), ShapeText(&node.shape))?;
        }
        self.writes
            .iter()
            .try_for_each(|(storage, value)| writeln!(f, "{} <- %{}", self.storages[*storage].name, value.0))
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "axis {} from {} by {}", self.axis, self.start, self.step)?;
        self.shear.map_or(Ok(()), |(axis, slope)| write!(f, " and {slope} along {axis}"))
    }
}
