//! Prints a kernel's expressions into nested scopes, each in the outermost one that knows its axes.

use super::instruction;
use super::sharing::{self, READ_NUMBERS, size};
use crate::emit::{indented, table_of};
use crate::graph::layout::PANEL;
use crate::graph::{DType, Function};
use crate::kernel::lanes::{LaneStride, lane_stride};
use crate::kernel::{Access, Expr, ExprKind, LoopNest, Store, Uses};
use crate::size::{Axes, Size};

/// A kernel with more bulk than this calls shared copies of its long functions and lane-by-lane accesses. Inlined, each
/// costs the optimiser more than the one before.
const MOST_BULK: usize = 16;

struct Scope {
    /// The axes that have a value here.
    axes: Axes,
    text: String,
    defined: Vec<usize>,
    closing: &'static str,
}

pub(super) struct Scopes<'a> {
    nest: &'a LoopNest,

    /// Lanes run along this axis. Inside its loop, `count` of them hold elements.
    vector_axis: Option<usize>,
    /// For each expression, the axes that it varies along.
    varies: Vec<Axes>,
    is_defined: Vec<bool>,
    open: Vec<Scope>,
    /// The expressions that the one being printed has used so far.
    inputs: Vec<usize>,
    may_stream: bool,
    is_outlined: bool,
}

impl<'a> Scopes<'a> {
    pub fn new(nest: &'a LoopNest, vector_axis: Option<usize>) -> Self {
        let top = Scope { axes: 0, text: String::new(), defined: Vec::new(), closing: "" };
        let mut scopes = Scopes {
            nest,
            vector_axis,
            varies: nest.varying_axes(),
            is_defined: vec![false; nest.exprs.len()],
            open: vec![top],
            inputs: Vec::new(),
            may_stream: false,
            is_outlined: false,
        };
        scopes.is_outlined = scopes.bulk() > MOST_BULK;
        if scopes.is_outlined {
            scopes.line("use outlined::{from_fn, gather, load, load_clamped, math, scatter, store, sweep};");
        }
        scopes
    }

    /// A long function counts once, and a lane-by-lane access twice.
    fn bulk(&self) -> usize {
        let is_by_lane =
            |access: &&Access| !matches!(self.lane_stride(&access.address), LaneStride::Same | LaneStride::Consecutive);
        let is_long = |expr: &&Expr| match &expr.kind {
            ExprKind::Apply(function, _) => function.cost() >= Function::Exp.cost(),
            ExprKind::Index(index) => matches!(self.lane_stride(index), LaneStride::Clamped | LaneStride::Irregular),
            _ => false,
        };
        2 * self.nest.accesses().filter(is_by_lane).count() + self.nest.exprs.iter().filter(is_long).count()
    }

    pub fn finish(mut self) -> String {
        while self.open.len() > 1 {
            self.close();
        }
        if self.may_stream {
            self.line("finish_streaming();");
        }
        declarations(&Uses::of_nest(self.nest), &self.nest.operands) + READ_NUMBERS + &self.open[0].text
    }

    /// Lets stores pass the caches by, in calls with at least so many points.
    pub fn stream_from(&mut self, points: i64) {
        self.may_stream = true;
        self.line(&format!("let bypass = isize::ge(&({}), &{points});", size(&self.nest.points())));
    }

    pub fn line(&mut self, line: &str) {
        let scope = self.open.last_mut().expect("the top scope stays open");
        scope.text += line;
        scope.text.push('\n');
    }

    /// Opens a scope in which `axes` have values too. Its header is printed when it closes, after
    /// whatever was hoisted out of it.
    pub fn open(&mut self, header: &str, axes: Axes, closing: &'static str) {
        let outer = self.open.last().map_or(0, |scope| scope.axes);
        self.open.push(Scope { axes: outer | axes, text: format!("{header}\n"), defined: Vec::new(), closing });
    }

    /// Opens a loop over the vectors of `start..end` along the vector axis.
    pub fn open_sweep(&mut self, start: &str, end: &str) {
        let axis = self.vector_axis.expect("a sweep has an axis");
        let whole = self.nest.axes[axis].remainder(&PANEL.into()).is(0);
        self.open(
            &format!("sweep::<V, {whole}>({start}, {end}, #[inline(always)] |i{axis}, count| {{"),
            1 << axis,
            "});",
        );
    }

    pub fn close(&mut self) {
        let scope = self.open.pop().expect("a scope is open");
        scope.defined.iter().for_each(|&expr| self.is_defined[expr] = false);
        let (header, text) = scope.text.split_once('\n').expect("a scope has a header");
        self.line(&format!("{header}\n{}{}", indented(text), scope.closing));
    }

    /// Declares `expr`, a reduction, as a variable of the current scope.
    pub fn declare(&mut self, expr: usize, initial: &str) {
        self.line(&format!("let mut v{expr} = {initial};"));
        self.open.last_mut().expect("the top scope stays open").defined.push(expr);
        self.is_defined[expr] = true;
    }

    /// The name of `expr`, which is printed first if no open scope has it.
    pub fn value(&mut self, expr: usize) -> String {
        if !self.is_defined[expr] {
            let earlier = std::mem::take(&mut self.inputs);
            let code = self.code(expr);
            let inputs = std::mem::replace(&mut self.inputs, earlier);
            let has_inputs = |scope: &usize| {
                self.open[scope + 1..].iter().all(|inner| !inputs.iter().any(|input| inner.defined.contains(input)))
            };
            let knows_axes = |scope: &usize| self.varies[expr] & !self.open[*scope].axes == 0;
            let outermost = (0..self.open.len()).filter(knows_axes).find(has_inputs).expect("every axis is open");
            self.open[outermost].text += &format!("let v{expr} = {code};\n");
            self.open[outermost].defined.push(expr);
            self.is_defined[expr] = true;
        }
        self.inputs.push(expr);
        format!("v{expr}")
    }

    /// Computes all the values before it stores any, since a store may overwrite another's input.
    pub fn store(&mut self, stores: &[&Store]) {
        let values: Vec<String> = stores.iter().map(|store| self.value(store.value)).collect();
        for (Store { to, value, in_place }, name) in stores.iter().zip(values) {
            let dtype = self.nest.exprs[*value].dtype;
            let (value, (pointer, at)) = (instruction::cast(&name, dtype, instruction::stored(dtype)), pointers(to));
            self.line(&match self.lane_stride(&to.address) {
                LaneStride::Same => format!("store({value}, {at}, 1);"),
                LaneStride::Consecutive if self.may_stream && !in_place => {
                    format!("stream({value}, {at}, count, bypass);")
                }
                LaneStride::Consecutive => format!("store({value}, {at}, count);"),
                LaneStride::Strided(stride) if self.is_outlined => {
                    format!("outlined::scatter_strided({value}, {at}, count, {});", size(&stride))
                }
                _ => format!("scatter({value}, {pointer}, count, {});", self.by_lane(&to.address, "")),
            });
        }
    }

    fn code(&mut self, expr: usize) -> String {
        let (nest, dtype) = (self.nest, self.nest.exprs[expr].dtype);
        match &nest.exprs[expr].kind {
            ExprKind::Constant(number) if dtype == DType::F32 => format!("V::splat({})", sharing::float(number.get())),
            ExprKind::Constant(number) => instruction::constant(number.get(), dtype),
            ExprKind::Load(access) => instruction::cast(&self.load(access), instruction::stored(dtype), dtype),
            ExprKind::Literal(numbers, index) => {
                let table = format!("static TABLE: [u32; {}] = [{}];", numbers.len(), table_of(numbers, dtype));
                let at = format!("element(TABLE.as_ptr(), {})", size(index));
                format!("{{ {table} {} }}", self.load_from("TABLE.as_ptr()", &at, index))
            }
            ExprKind::Index(index) if dtype.is_float() => format!("V::splat(({}) as f32)", size(index)),
            ExprKind::Index(index) => match self.lane_stride(index) {
                LaneStride::Same => format!("progression::<V>({}, 0)", size(index)),
                LaneStride::Consecutive => format!("progression::<V>({}, 1)", size(index)),
                LaneStride::Strided(stride) => format!("progression::<V>({}, {})", size(index), size(&stride)),
                LaneStride::Clamped | LaneStride::Irregular => {
                    format!("from_fn::<V>(count, {})", self.by_lane(index, " as u32"))
                }
            },
            ExprKind::Apply(Function::Select, inputs) if self.uniform(inputs[0], &mut Vec::new()).is_some() => {
                self.branches(expr, Vec::new())
            }
            ExprKind::Apply(function, inputs) => {
                let names: Vec<String> = inputs.iter().map(|&input| self.value(input)).collect();
                instruction::apply(*function, &names, nest.exprs[inputs[inputs.len() - 1]].dtype, dtype)
            }
            ExprKind::Matmul => format!("block.load::<V>(i{}, i{})", nest.axes.len() - 2, nest.axes.len() - 1),
            ExprKind::Reduce(..) => unreachable!("a reduction is declared before its pass"),
        }
    }

    /// Prints a choice that all lanes make alike, such as padding's, as a branch. Inside it the indices in `below` are
    /// known to be below their limits, so a load needs no clamp, and a window's elements lie at constant distances.
    fn branches(&mut self, expr: usize, mut below: Vec<[&'a Size; 2]>) -> String {
        let Expr { kind, dtype } = &self.nest.exprs[expr];
        match kind {
            ExprKind::Apply(Function::Select, inputs) => match self.uniform(inputs[0], &mut below) {
                Some(condition) => {
                    let (yes, no) = (self.branches(inputs[1], below), self.value(inputs[2]));
                    format!("if {condition} {{ {yes} }} else {{ {no} }}")
                }
                None => self.value(expr),
            },
            ExprKind::Load(Access { operand, address }) => {
                let address =
                    below.iter().fold(address.clone(), |address, [index, limit]| address.unclamped(index, limit));
                instruction::cast(
                    &self.load(&Access { operand: *operand, address }),
                    instruction::stored(*dtype),
                    *dtype,
                )
            }
            _ => self.value(expr),
        }
    }

    /// `expr` as a scalar condition, if it compares indices that are the same in all lanes. Adds to `below` what it proves.
    fn uniform(&self, expr: usize, below: &mut Vec<[&'a Size; 2]>) -> Option<String> {
        let exprs = &self.nest.exprs;
        let index = |expr: usize| match &exprs[expr] {
            Expr { kind: ExprKind::Index(index), dtype: DType::U32 } if self.lane_stride(index) == LaneStride::Same => {
                Some(index)
            }
            _ => None,
        };
        match &exprs[expr].kind {
            ExprKind::Apply(Function::And, sides) => {
                Some(format!("{} && {}", self.uniform(sides[0], below)?, self.uniform(sides[1], below)?))
            }
            ExprKind::Apply(Function::Lt, sides) if exprs[sides[0]].kind == ExprKind::Constant(0.0.into()) => {
                self.inside_padded_ones(sides[1], below)
            }
            ExprKind::Apply(function @ (Function::Lt | Function::Eq), sides) => {
                let sides = [index(sides[0])?, index(sides[1])?];
                below.extend((*function == Function::Lt).then_some(sides));
                if *function == Function::Lt && sides[0].range().0 >= 0 && (sides[1] - sides[0]).range().0 > 0 {
                    return Some("true".into());
                }
                let [left, right] = sides.map(size);
                Some(format!("wrapped({left}) {} wrapped({right})", if *function == Function::Lt { "<" } else { "==" }))
            }
            _ => None,
        }
    }

    /// As `uniform`, for whether `expr` is a one, if it is ones that are padded with zeros.
    fn inside_padded_ones(&self, expr: usize, below: &mut Vec<[&'a Size; 2]>) -> Option<String> {
        let is = |expr: usize, number: f64| self.nest.exprs[expr].kind == ExprKind::Constant(number.into());
        match &self.nest.exprs[expr].kind {
            ExprKind::Apply(Function::Select, inputs) if is(inputs[2], 0.0) => {
                Some(format!("{} && {}", self.uniform(inputs[0], below)?, self.inside_padded_ones(inputs[1], below)?))
            }
            _ => is(expr, 1.0).then(|| "true".into()),
        }
    }

    fn load(&self, access: &Access) -> String {
        let (pointer, at) = pointers(access);
        self.load_from(&pointer, &at, &access.address)
    }

    /// `at` is the first lane's element, which lies at `address` from `pointer`.
    fn load_from(&self, pointer: &str, at: &str, address: &Size) -> String {
        match self.lane_stride(address) {
            LaneStride::Same => format!("broadcast::<V, _>({at})"),
            LaneStride::Consecutive if self.may_stream => format!("load_ahead::<V, _>({at}, count)"),
            LaneStride::Consecutive => format!("load::<V, _>({at}, count)"),
            LaneStride::Clamped => format!("load_clamped::<V, _>({pointer}, count, {})", self.by_lane(address, "")),
            LaneStride::Strided(stride) if self.is_outlined => {
                format!("outlined::gather_strided::<V, _>({at}, count, {})", size(&stride))
            }
            _ => format!("gather::<V, _>({pointer}, count, {})", self.by_lane(address, "")),
        }
    }

    fn lane_stride(&self, index: &Size) -> LaneStride {
        self.vector_axis.map_or(LaneStride::Same, |axis| lane_stride(self.nest, index, axis))
    }

    /// A closure from a lane's number to its own value of `index`.
    fn by_lane(&self, index: &Size, conversion: &str) -> String {
        let axis = self.vector_axis.expect("lanes differ only along an axis");
        let reference = if self.is_outlined { "&" } else { "" };
        format!("{reference}|lane| {{ let i{axis} = i{axis} + lane; ({}){conversion} }}", size(index))
    }
}

/// The operand, and the first lane's element.
fn pointers(access: &Access) -> (String, String) {
    let start = format!("p{}", access.operand);
    let at = if access.address.is(0) { start.clone() } else { format!("element({start}, {})", size(&access.address)) };
    (start, at)
}

/// Statements that define the dimensions and operands in `uses`.
pub(super) fn declarations(uses: &Uses, operands: &[DType]) -> String {
    let dims = uses.dims.iter().map(|dim| format!("let d{dim} = call.dim({dim});\n"));
    let pointers = uses.operands.iter().map(|&operand| {
        format!("let p{operand} = call.operand::<{}>({operand});\n", instruction::element(operands[operand]))
    });
    dims.chain(pointers).collect()
}
