//! Prints a thread's work on one pack of points: wide loads, a loop over the lanes, and then wide stores.

use super::instruction;
use super::scalar::{Statements, element};
use super::syntax::braced;
use crate::emit::unflatten;
use crate::graph::DType;
use crate::kernel::lanes::{LaneStride, is_aligned_run, lane_stride};
use crate::kernel::sweeps::{Accumulation, loads_behind};
use crate::kernel::{Access, ExprKind, LoopNest, Packs, Store};
use std::fmt::Write;

/// Its statements need `i0, i1, …` of the pack's first point, and the pack's `count`. Without packs a thread has one point.
#[derive(Clone, Copy)]
pub(super) struct Lanes<'a> {
    pub nest: &'a LoopNest,
    pub packs: Option<Packs>,
}

/// Loads that are made ahead of the statements that use them.
#[derive(Default)]
pub(super) struct Preloads {
    pub declarations: String,
    pub loads: String,
    /// Each expression, and the name of its pack.
    pub packs: Vec<(usize, String)>,
}

impl<'a> Lanes<'a> {
    pub fn width(self) -> i64 {
        self.packs.map_or(1, |packs| packs.width)
    }

    /// Declares the indices of `axes` for the pack that is numbered `flat`. If the packs' axis is among them, it is the last.
    pub fn unflatten(self, flat: &str, axes: &[usize]) -> String {
        let Some(Packs { axis, width }) = self.packs.filter(|packs| packs.width > 1 && axes.contains(&packs.axis))
        else {
            return unflatten("const Index", &self.nest.axes, flat, axes);
        };
        let (outer, packs) = (&axes[..axes.len() - 1], self.nest.axes[axis].quotient_up(width).code());
        let pack = if outer.is_empty() { flat.into() } else { format!("remainder({flat}, {packs})") };
        unflatten("const Index", &self.nest.axes, &format!("quotient({flat}, {packs})"), outer)
            + &format!("const Index i{axis} = {width} * {pack};\n{}", self.count())
    }

    /// Declares `count`, unless a pack has one point.
    pub fn count(self) -> String {
        let Some(Packs { axis, width: width @ 2.. }) = self.packs else { return String::new() };
        match &self.nest.axes[axis] {
            extent if extent.remainder(&width.into()).is(0) => format!("constexpr int count = {width};\n"),
            extent => format!("const int count = minimum<Index>({width}, {} - i{axis});\n", extent.code()),
        }
    }

    /// Whether a pack of `access` moves at once.
    fn is_packed(self, access: &Access) -> bool {
        self.packs.is_some_and(|Packs { axis, width }| is_aligned_run(self.nest, &access.address, axis, width))
    }

    /// The access of the expression `expr`, if it is a load that moves at once.
    pub fn packed_load(self, expr: usize) -> Option<&'a Access> {
        if let ExprKind::Load(access) = &self.nest.exprs[expr].kind {
            self.is_packed(access).then_some(access)
        } else {
            None
        }
    }

    /// The access of the expression `expr`, if it is a load of one element for all lanes.
    fn uniform_load(self, expr: usize) -> Option<&'a Access> {
        let (ExprKind::Load(access), Some(packs)) = (&self.nest.exprs[expr].kind, self.packs) else { return None };
        (lane_stride(self.nest, &access.address, packs.axis) == LaneStride::Same).then_some(access)
    }

    fn pack_type(self, access: &Access) -> String {
        format!("Pack<{}, {}>", instruction::stored(self.nest.operands[access.operand]), self.width())
    }

    pub fn load(self, access: &Access) -> String {
        format!("load_pack<{}>(&{}, {})", self.width(), element(access), if self.width() > 1 { "count" } else { "1" })
    }

    /// Loads `exprs` into arrays of so many `slots`, of which the caller names one as `slot`.
    pub fn preloads(self, exprs: &[usize], slots: &str) -> Preloads {
        let mut preloads = Preloads::default();
        for (expr, access) in exprs.iter().filter_map(|&expr| Some((expr, self.packed_load(expr)?))) {
            let _ = writeln!(preloads.declarations, "{} in{expr}[{slots}];", self.pack_type(access));
            let _ = writeln!(preloads.loads, "in{expr}[slot] = {};", self.load(access));
            preloads.packs.push((expr, format!("in{expr}[slot]")));
        }
        preloads
    }

    /// Adds to `sums` and makes `stores`. The caller has already loaded some expressions, into the packs named beside them.
    pub fn statements(self, loaded: &[(usize, String)], sums: &[Accumulation], stores: &[&Store]) -> String {
        let (nest, is_wide) = (self.nest, self.width() > 1);
        let lane = if is_wide { "lane" } else { "0" };
        // Along a reduced axis, all lanes add to one sum.
        let sum_lane = if self.packs.is_some_and(|packs| !nest.is_reduced(packs.axis)) { lane } else { "0" };
        let (mut before, mut inside, mut after) = (String::new(), Statements::new(nest, lane, sum_lane), String::new());
        let roots = sums.iter().map(|sum| sum.input).chain(stores.iter().map(|store| store.value));
        for expr in loads_behind(nest, roots) {
            if let Some((_, pack)) = loaded.iter().find(|(known, _)| *known == expr) {
                inside.define(expr, &format!("{pack}.of[{lane}]"));
            } else if let Some(access) = self.packed_load(expr).filter(|_| is_wide) {
                let _ = writeln!(before, "const auto in{expr} = {};", self.load(access));
                inside.define(expr, &format!("in{expr}.of[lane]"));
            } else if let Some(access) = self.uniform_load(expr).filter(|_| is_wide) {
                let _ = writeln!(before, "const auto in{expr} = read(&{});", element(access));
                inside.define(expr, &format!("in{expr}"));
            }
        }
        // A store may overwrite what another value loads, so all values come first.
        let mut assignments = String::new();
        for &Accumulation { expr, reduction, input } in sums {
            let (sum, dtype) = (format!("sums{expr}[{sum_lane}]"), nest.exprs[expr].dtype);
            let next = instruction::apply(reduction.function(), &[sum.clone(), inside.value(input)], dtype, dtype);
            let _ = writeln!(assignments, "{sum} = {next};");
        }
        for (number, store) in stores.iter().enumerate() {
            let (mut target, mut value) = (element(&store.to), inside.value(store.value));
            if [nest.exprs[store.value].dtype, nest.operands[store.to.operand]] == [DType::Bf16; 2] {
                value = format!("upper_half({value})");
            }
            if is_wide && self.is_packed(&store.to) {
                let _ = writeln!(before, "{} out{number} = {{}};", self.pack_type(&store.to));
                let _ = writeln!(after, "store_pack(&{target}, out{number}, count);");
                target = format!("out{number}.of[lane]");
            }
            let _ = writeln!(assignments, "{target} = {value};");
        }
        let Some(Packs { axis, width: width @ 2.. }) = self.packs else { return inside.text + &assignments };
        let each =
            format!("if (lane >= count) break;\nconst Index i{axis} = first + lane;\n{}{assignments}", inside.text);
        let lanes = braced(&format!("UNROLL for (int lane = 0; lane < {width}; lane++)"), &each);
        format!("const Index first = i{axis};\n{before}{lanes}{after}")
    }
}
