//! Adds nodes. The checked methods follow PyTorch's rules for broadcasting and type promotion, and
//! explain what they refuse; the others are for callers that already know the shapes agree.

use super::function::{Typing, differ_in_sign};
use super::opaque::{AnyRoutine, Opaque, Routine};
use super::{
    DType, Function, Graph, Movement, Node, Op, Reduction, Refusal, Role, ScatterMode, Storage, Type, Value, Window,
};
use crate::size::{ShapeText, Size};
use std::rc::Rc;
use tensor_abi::Kind;

impl Graph {
    pub fn load(&mut self, storage: usize) -> Value {
        let Storage { shape, dtype, role, .. } = self.storages[storage].clone();
        // Only a routine reads a cache, and it reads the elements as they are stored.
        let dtype = if role == Role::Cache { dtype } else { dtype.loaded() };
        self.push(Node { op: Op::Load(storage), inputs: Vec::new(), shape, dtype })
    }

    pub fn constant(&mut self, number: f64, shape: &[Size], dtype: DType) -> Value {
        self.push(Node { op: Op::Constant(number.into()), inputs: Vec::new(), shape: shape.to_vec(), dtype })
    }

    pub fn constant_like(&mut self, number: f64, like: Value) -> Value {
        self.constant(number, &self[like].shape.clone(), self[like].dtype)
    }

    /// `numbers` are the elements in row-major order, and `dtype` holds each.
    pub fn literal(&mut self, numbers: &[f64], shape: &[Size], dtype: DType) -> Value {
        let op = Op::Literal(numbers.iter().map(|&number| number.into()).collect());
        let wide = self.push(Node { op, inputs: Vec::new(), shape: shape.to_vec(), dtype: dtype.accumulator() });
        self.cast(wide, dtype)
    }

    pub fn size(&mut self, size: &Size, dtype: DType) -> Value {
        match size.as_constant() {
            Some(constant) => self.constant(constant as f64, &[], dtype),
            None => self.push(Node { op: Op::Size(size.clone()), inputs: Vec::new(), shape: Vec::new(), dtype }),
        }
    }

    pub fn iota(&mut self, length: &Size) -> Value {
        self.push(Node { op: Op::Iota, inputs: Vec::new(), shape: vec![length.clone()], dtype: DType::U32 })
    }

    pub fn detach(&mut self, x: Value) -> Value {
        self.derive(Op::Detach, x, self[x].shape.clone())
    }

    /// `value`, whose gradient is that of `equivalent`. The two are equal, apart from rounding.
    pub fn custom_gradient(&mut self, value: Value, equivalent: Value) -> Value {
        self.push(Node { op: Op::CustomGradient, inputs: vec![value, equivalent], ..self[value].clone() })
    }

    /// `x`, computed into memory of its own in row-major order.
    pub(crate) fn copy(&mut self, x: Value) -> Value {
        self.derive(Op::Copy, x, self[x].shape.clone())
    }

    /// Applies `function` with broadcasting and type promotion. Integers wrap around.
    pub fn broadcast(&mut self, function: Function, inputs: &[Value]) -> Result<Value, Refusal> {
        let shape = broadcast_shapes(&inputs.iter().map(|&input| &self[input].shape[..]).collect::<Vec<_>>())?;
        self.check_shape(&shape)?;
        let typing = function.typing();
        let numbers = &inputs[usize::from(typing == Typing::Select)..];
        let promoted = numbers.iter().map(|&input| self[input].dtype).reduce(DType::promote);
        let promoted = promoted.expect("a function has an input");
        if !promoted.is_float()
            && let Some(value) = self.on_integers(function, inputs[0])?
        {
            return Ok(value);
        }
        let (working, result) = match typing {
            _ if function == Function::Sub && promoted == DType::Bool => {
                return Err("bool tensors cannot be subtracted; use `logical_not`, or convert with `as f32`".into());
            }
            Typing::Select if self[inputs[0]].dtype != DType::Bool => {
                return Err(format!("the condition must be a bool tensor, but it is {}", self[inputs[0]].dtype));
            }
            Typing::Integers(_) if promoted.is_float() => {
                return Err(format!("`{}` takes integers, not {promoted}; convert with `as i32`", function.name()));
            }
            Typing::Floats(_) => (DType::F32, if promoted.is_float() { promoted } else { DType::F32 }),
            Typing::Integers(_) | Typing::Arithmetic | Typing::Select => (promoted.accumulator(), promoted),
            Typing::Comparison => (promoted.accumulator(), DType::Bool),
            Typing::Logic(_) => (DType::Bool, DType::Bool),
            Typing::Uniform => (DType::U32, DType::F32),
            Typing::Cast => unreachable!("a cast needs its type"),
        };
        let mut operands = Vec::new();
        for (position, &input) in inputs.iter().enumerate() {
            let is_condition = typing == Typing::Select && position == 0;
            let input = if is_condition { input } else { self.cast(input, working) };
            operands.push(self.expand(input, &shape));
        }
        let value = self.apply(function, &operands);
        Ok(self.cast(value, result))
    }

    /// Writes a unary float function that keeps an integer's type, such as `abs`, in terms of integer functions.
    fn on_integers(&mut self, function: Function, x: Value) -> Result<Option<Value>, Refusal> {
        let kind = self[x].dtype.kind();
        let (function, inputs) = match (function, kind) {
            (Function::Neg, Kind::Bool) => {
                return Err("a bool tensor has no negative; use `!`, or convert with `as f32`".into());
            }
            (Function::Neg, _) => (Function::Sub, [self.constant_like(0.0, x), x]),
            (Function::Abs, Kind::Signed) => (Function::Maximum, [x, self.broadcast(Function::Neg, &[x])?]),
            (Function::Relu, Kind::Signed) => (Function::Maximum, [x, self.constant_like(0.0, x)]),
            (Function::Abs | Function::Relu | Function::Floor | Function::Round, _) => return Ok(Some(x)),
            _ => return Ok(None),
        };
        self.broadcast(function, &inputs).map(Some)
    }

    /// Applies `function` to inputs of one shape and of the types it takes.
    pub(crate) fn apply(&mut self, function: Function, inputs: &[Value]) -> Value {
        let last = &self[inputs[inputs.len() - 1]];
        let dtype = match function.typing() {
            Typing::Comparison => DType::Bool,
            Typing::Uniform => DType::F32,
            _ => last.dtype,
        };
        self.push(Node { op: Op::Apply(function), inputs: inputs.to_vec(), shape: last.shape.clone(), dtype })
    }

    /// Converts as Rust's `as` does.
    pub fn cast(&mut self, mut x: Value, dtype: DType) -> Value {
        if self[x].dtype == dtype {
            return x;
        }
        if dtype.is_integer() && differ_in_sign(self[x].dtype, dtype.accumulator()) && dtype != dtype.accumulator() {
            x = self.cast(x, dtype.accumulator());
        }
        let function = if differ_in_sign(self[x].dtype, dtype) { Function::Reinterpret } else { Function::Cast };
        self.push(Node { op: Op::Apply(function), inputs: vec![x], shape: self[x].shape.clone(), dtype })
    }

    /// The reduced axes stay, with size 1. A sum has its accumulator's type.
    pub fn reduce(&mut self, reduction: Reduction, x: Value, axes: &[usize]) -> Value {
        let (dtype, mut shape) = (self[x].dtype, self[x].shape.clone());
        let axes: Vec<usize> = (0..shape.len()).filter(|axis| axes.contains(axis) && !shape[*axis].is(1)).collect();
        axes.iter().for_each(|&axis| shape[axis] = Size::ONE);
        let x = self.cast(x, dtype.accumulator());
        let reduced = if axes.is_empty() { x } else { self.derive(Op::Reduce(reduction, axes), x, shape) };
        if reduction == Reduction::Sum { reduced } else { self.cast(reduced, dtype) }
    }

    /// `shape` has as many elements as `x`.
    pub fn reshape(&mut self, x: Value, shape: &[Size]) -> Value {
        if self[x].shape == shape { x } else { self.derive(Op::Move(Movement::Reshape), x, shape.to_vec()) }
    }

    /// `order` names each axis once.
    pub fn permute(&mut self, x: Value, order: &[usize]) -> Value {
        if order.is_sorted() {
            return x;
        }
        let shape = order.iter().map(|&axis| self[x].shape[axis].clone()).collect();
        self.derive(Op::Move(Movement::Permute(order.to_vec())), x, shape)
    }

    /// Swaps the last two axes.
    pub(crate) fn transpose(&mut self, x: Value) -> Value {
        let rank = self[x].shape.len();
        let mut order: Vec<usize> = (0..rank).collect();
        order.swap(rank - 2, rank - 1);
        self.permute(x, &order)
    }

    /// `x` broadcasts to `shape`.
    pub fn expand(&mut self, x: Value, shape: &[Size]) -> Value {
        let mut aligned = vec![Size::ONE; shape.len() - self[x].shape.len()];
        aligned.extend_from_slice(&self[x].shape);
        let x = self.reshape(x, &aligned);
        if aligned == shape { x } else { self.derive(Op::Move(Movement::Expand), x, shape.to_vec()) }
    }

    /// The window's first `length` positions lie inside `x`.
    pub fn slice(&mut self, x: Value, window: Window, length: &Size) -> Value {
        let mut shape = self[x].shape.clone();
        if shape[window.axis] == *length && window == Window::new(window.axis, Size::ZERO, 1) {
            return x;
        }
        shape[window.axis] = length.clone();
        self.derive(Op::Move(Movement::Slice(window)), x, shape)
    }

    pub fn flip(&mut self, x: Value, axis: usize) -> Value {
        self.derive(Op::Move(Movement::Flip(axis)), x, self[x].shape.clone())
    }

    /// Places `x` at the window's positions, with `filler` elsewhere. Gives a slice where no filler can be needed.
    pub fn pad(&mut self, x: Value, window: Window, length: &Size, filler: f64) -> Value {
        let mut shape = self[x].shape.clone();
        let excess = &shape[window.axis] + &window.start - length;
        if window.step == 1 && window.shear.is_none() && window.start.bound() <= 0 && excess.range().0 >= 0 {
            return self.slice(x, Window::new(window.axis, -&window.start, 1), length);
        }
        shape[window.axis] = length.clone();
        self.derive(Op::Pad(window, filler.into()), x, shape)
    }

    /// The inputs have one type, and their shapes differ only along `axis`.
    pub fn concat(&mut self, pieces: &[Value], axis: usize) -> Value {
        let [first, _, ..] = *pieces else { return pieces[0] };
        let (mut shape, dtype) = (self[first].shape.clone(), self[first].dtype);
        shape[axis] = pieces.iter().fold(Size::ZERO, |sum, &piece| sum + &self[piece].shape[axis]);
        self.push(Node { op: Op::Concat(axis), inputs: pieces.to_vec(), shape, dtype })
    }

    /// `indices` are `u32`, and their shape differs from that of `x` only along `axis`.
    pub fn gather(&mut self, x: Value, indices: Value, axis: usize) -> Value {
        let (shape, dtype) = (self[indices].shape.clone(), self[x].dtype);
        self.push(Node { op: Op::Gather(axis), inputs: vec![x, indices], shape, dtype })
    }

    /// `indices` are as for `gather`. `source` has their shape, and the type of `base`.
    pub fn scatter(&mut self, mode: ScatterMode, [base, indices, source]: [Value; 3], axis: usize) -> Value {
        self.push(Node { op: Op::Scatter(axis, mode), inputs: vec![base, indices, source], ..self[base].clone() })
    }

    /// `torch.matmul`, with its rules for vectors and batches.
    pub fn matmul(&mut self, lhs: Value, rhs: Value) -> Result<Value, Refusal> {
        let (left, right) = (self[lhs].shape.clone(), self[rhs].shape.clone());
        let refuse = |why: String| format!("cannot multiply {} by {}: {why}", ShapeText(&left), ShapeText(&right));
        if let Some(dtype) = [self[lhs].dtype, self[rhs].dtype].into_iter().find(|dtype| !dtype.is_float()) {
            return Err(refuse(format!("one is {}; convert it with `as f32`", dtype.name())));
        }
        let (Some((k, left_rest)), false) = (left.split_last(), right.is_empty()) else {
            return Err(refuse("a scalar has no rows; use `*`".into()));
        };
        let (left_batch, rows) = left_rest.split_at(left_rest.len().saturating_sub(1));
        let (right_batch, right_matrix) = right.split_at(right.len().saturating_sub(2));
        let (right_k, columns) = (&right_matrix[0], &right_matrix[1..]);
        if k != right_k {
            let hint = if columns.first() == Some(k) { "; the second would fit as `.transpose(-2, -1)`" } else { "" };
            return Err(refuse(format!("the inner sizes {k} and {right_k} differ{hint}")));
        }
        let batch = broadcast_shapes(&[left_batch, right_batch]).map_err(refuse)?;
        let result = [&batch, rows, columns].concat();
        self.check_shape(&result)?;

        // Against a single matrix, all batches are just more rows.
        let (left_batch, batch, rows) =
            if right_batch.is_empty() { (&[][..], &[][..], left_rest) } else { (left_batch, &batch[..], rows) };
        let mut operand = |x: Value, given_batch: &[Size], matrix: [Size; 2]| {
            let x = self.reshape(x, &[given_batch, &matrix].concat());
            self.expand(x, &[batch, &matrix].concat())
        };
        let lhs = operand(lhs, left_batch, [Size::product(rows), k.clone()]);
        let rhs = operand(rhs, right_batch, [k.clone(), Size::product(columns)]);
        let matmul = self.batched_matmul(lhs, rhs);
        Ok(self.reshape(matmul, &result))
    }

    /// The operands have one rank, and equal leading axes.
    pub(crate) fn batched_matmul(&mut self, lhs: Value, rhs: Value) -> Value {
        let mut shape = self[lhs].shape.clone();
        let last = shape.len() - 1;
        shape[last] = self[rhs].shape[last].clone();
        self.push(Node {
            op: Op::Matmul,
            inputs: vec![lhs, rhs],
            shape,
            dtype: self[lhs].dtype.promote(self[rhs].dtype).accumulator(),
        })
    }

    /// Gives `x` as a new value, so that a gradient can tell this use from others.
    pub fn alias(&mut self, x: Value) -> Value {
        self.derive(Op::Move(Movement::Alias), x, self[x].shape.clone())
    }

    /// Adds a call of `routine`, whose results `Graph::result` gives. With `definitions`, each operand is an `alias`
    /// that was made just before them, and that only they use.
    ///
    /// # Panics
    /// If the routine does not take such operands.
    pub fn call(&mut self, routine: Rc<dyn Routine>, operands: &[Value], definitions: &[Value]) -> Value {
        let types: Vec<Type> = operands.iter().map(|&operand| self[operand].ty()).collect();
        let results = routine.results(&types).unwrap_or_else(|| panic!("{routine:?} does not take {types:?}"));
        let opaque = Opaque { routine: AnyRoutine(routine), operands: operands.len(), results };
        self.tuple(Op::Opaque(Rc::new(opaque)), [operands, definitions].concat())
    }

    pub(crate) fn tuple(&mut self, op: Op, inputs: Vec<Value>) -> Value {
        self.push(Node { op, inputs, shape: vec![Size::ZERO], dtype: DType::Bool })
    }

    /// The type of the tuple's member at `position`, if there is one.
    pub(crate) fn result_type(&self, tuple: Value, position: usize) -> Option<Type> {
        match &self[tuple].op {
            Op::Opaque(opaque) => opaque.results.get(position).cloned(),
            Op::Scan(scan) => scan.result_type(position),
            _ => None,
        }
    }

    pub fn result(&mut self, tuple: Value, position: usize) -> Value {
        let Type { shape, dtype } = self.result_type(tuple, position).expect("the tuple has that member");
        self.push(Node { op: Op::Result(position), inputs: vec![tuple], shape, dtype })
    }

    pub(crate) fn derive(&mut self, op: Op, input: Value, shape: Vec<Size>) -> Value {
        self.push(Node { op, inputs: vec![input], shape, dtype: self[input].dtype })
    }
}

/// The shape that all of `shapes` broadcast to.
pub fn broadcast_shapes(shapes: &[&[Size]]) -> Result<Vec<Size>, Refusal> {
    let mut common = vec![Size::ONE; shapes.iter().map(|shape| shape.len()).max().unwrap_or(0)];
    for shape in shapes {
        for (known, size) in common.iter_mut().rev().zip(shape.iter().rev()) {
            if known.is(1) {
                *known = size.clone();
            } else if !size.is(1) && size != known {
                let listed = shapes.iter().filter(|shape| !shape.is_empty()).map(|shape| ShapeText(shape).to_string());
                let listed = listed.collect::<Vec<_>>().join(" and ");
                return Err(format!("shapes {listed} do not broadcast: {known} and {size} differ, and neither is 1"));
            }
        }
    }
    Ok(common)
}

/// Whether two shapes differ only along `axis`, if at all.
pub fn agree_off(axis: usize, one: &[Size], other: &[Size]) -> bool {
    one.len() == other.len() && (0..one.len()).all(|position| position == axis || one[position] == other[position])
}
