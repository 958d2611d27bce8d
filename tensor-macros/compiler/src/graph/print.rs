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
                Op::Literal(numbers) => format!("{:?}", numbers.iter().map(|number| number.get()).collect::<Vec<_>>()),
                Op::Move(Movement::Alias) => "alias".into(),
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
                Op::Scatter(axis, mode) => format!("scatter[{axis}, {mode:?}]").to_lowercase(),
                Op::Opaque(opaque) => format!("call[{}]", opaque.routine.name()),
                Op::Scan(scan) => {
                    let body: String = scan.body.to_string().lines().flat_map(|line| ["    ", line, "\n"]).collect();
                    format!("scan[{}] {{\n{body}}}", scan.length)
                }
                Op::Result(position) => format!("result[{position}]"),
                Op::Placeholder => "placeholder".into(),
                Op::Convolve(part, _) => format!("convolve[{part:?}]").to_lowercase(),
                Op::Detach => "detach".into(),
                Op::CustomGradient => "custom_gradient".into(),
                Op::Cotangent => "cotangent".into(),
                Op::Pullback => "pullback".into(),
                Op::Defined => "defined".into(),
                Op::LayoutLike => "layout_like".into(),
                Op::Copy => "copy".into(),
                Op::Im2col { is_transposed, is_channels_last, .. } => {
                    let order = if *is_channels_last { "_channels_last" } else { "" };
                    format!("im2col{order}{}", if *is_transposed { "_transposed" } else { "" })
                }
                Op::Dequantize(quantization) => format!("dequantize[{}]", quantization.name()),
                Op::QuantizedMatmul(quantization) => format!("matmul[{}]", quantization.name()),
                Op::SplitKMatmul { piece } => format!("split_k_matmul[{piece}]"),
            };
            let inputs: String = node.inputs.iter().map(|input| format!(" %{}", input.0)).collect();
            let ty =
                if node.op.is_tuple() { "tuple".into() } else { format!("{}{}", node.dtype, ShapeText(&node.shape)) };
            let note = if self.provenance_of(value).marks.is_recomputed { "  (recomputed)" } else { "" };
            writeln!(f, "%{}: {ty} = {op}{inputs}{note}", value.0)?;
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
