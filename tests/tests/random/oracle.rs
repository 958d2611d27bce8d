//! Chooses a call's values, and judges what it wrote by the `f64` interpreter.

use fastrand::Rng;
use std::cell::RefCell;

use tensor_compiler::graph::{DType, Function, Graph, Layout, Op, Role, Storage};
use tensor_compiler::interpret::{Tensors, interpret, interpret_rounded};
use tensor_compiler::size::Size;
use tensor_tests::batch::number;

/// Relative to an element plus the typical size of its neighbours.
const TOLERANCE: f64 = 2e-6;
/// A greater difference must be within so many times what rounding does to that element, in any of so many runs.
const ROUNDING: (f64, usize) = (3.0, 24);

/// What became of a program's comparison with finite differences.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Slopes {
    /// It has no gradient that is a slope.
    Absent,
    Agree,
    /// At a kink, a jump or a wild oscillation the measurements differ among themselves, and show nothing.
    Unsteady,
}

/// The type whose rounding may explain a difference.
#[derive(Clone, Copy)]
pub enum Precision {
    F32,
    Bf16,
}

/// One call.
pub struct Trial<'a> {
    graph: &'a Graph,
    /// The graph that gives the expected values: the traced one, or a lowered one with autocast's casts.
    reference: &'a Graph,
    precision: Precision,
    pub dims: [usize; 2],
    /// Every storage but the results.
    pub given: Tensors,
    expected: Tensors,
    /// The runs with rounding that have been needed so far.
    rounded: RefCell<Vec<Tensors>>,
}

/// At the least sizes that the program accepts, at some others, and at the bounds.
pub fn trials(graph: &Graph) -> Vec<Trial<'_>> {
    let sizes = &graph.storages.iter().find(|storage| storage.name == "sizes").unwrap().shape;
    let all = (1..=sizes[0].bound() as usize).flat_map(|b| (1..=sizes[1].bound() as usize).map(move |t| [b, t]));
    let fitting: Vec<[usize; 2]> = all
        .filter(|dims| graph.requirements.iter().all(|own| number(&own.slack, dims) >= 0))
        .filter(|dims| graph.storages.iter().flat_map(|own| &own.shape).all(|size| number(size, dims) >= 1))
        .collect();
    let mut random = Rng::with_seed(graph.node_count() as u64);
    let chosen = [fitting[0], *random.choice(&fitting).unwrap(), fitting[fitting.len() - 1]];
    let mut trials: Vec<Trial> = chosen.map(|dims| Trial::new(graph, dims, &mut random, 0)).into();
    if graph.storages.iter().any(|storage| storage.name.contains("_below_")) {
        trials.push(Trial::new(graph, chosen[1], &mut random, 1));
    }
    trials
}

impl<'a> Trial<'a> {
    /// Indices go `beyond` their limits by so much.
    fn new(graph: &'a Graph, dims: [usize; 2], random: &mut Rng, beyond: u32) -> Trial<'a> {
        let mut contents = |storage: &Storage| {
            let length = number(&Size::product(&storage.shape), &dims);
            (storage.name.clone(), (0..length).map(|_| element(storage, random, beyond)).collect())
        };
        let given = graph.storages.iter().filter(|storage| storage.role != Role::Output).map(&mut contents).collect();
        let (expected, rounded) = (interpret(graph, &dims, &given), RefCell::default());
        Trial { graph, reference: graph, precision: Precision::F32, dims, expected, given, rounded }
    }

    /// The same call, with the results that `reference` gives.
    pub fn judged_by(&self, reference: &'a Graph, precision: Precision) -> Trial<'a> {
        // The passes drop a write that changes nothing.
        let unchanged = self.expected.keys().filter_map(|name| Some((name.clone(), self.given.get(name)?.clone())));
        let expected = unchanged.chain(interpret(reference, &self.dims, &self.given)).collect();
        Trial { reference, precision, expected, given: self.given.clone(), rounded: RefCell::default(), ..*self }
    }

    /// Whether an index is out of range or an integer overflows, so that the call must fail and write no state.
    pub fn must_fail(&self) -> bool {
        let value = |storage: usize| self.expected[&self.graph.storages[storage].name][0] as i64;
        self.graph.guards.iter().any(|guard| value(guard.storage) >= number(&guard.limit, &self.dims))
    }

    /// `found` has each storage as the call left it.
    pub fn judge(&self, has_failed: bool, found: &Tensors, on: &str) {
        assert_eq!(has_failed, self.must_fail(), "whether the call failed, {on}");
        for Storage { name, role, .. } in &self.graph.storages {
            match self.expected.get(name) {
                Some(_) if has_failed && *role != Role::State => {}
                Some(expected) if !has_failed => self.compare(name, &found[name], expected, on),
                _ => assert!(found[name] == self.given[name], "{name} has changed, {on}"),
            }
        }
    }

    /// The interpreter gets the same from another stage's graph, which tells a pass's fault from a back end's.
    pub fn check_stage(&self, other: &Graph) {
        for (name, found) in interpret(other, &self.dims, &self.given).iter().filter(|_| !self.must_fail()) {
            self.compare(name, found, &self.expected[name], "in the interpreter, after the passes");
        }
    }

    fn compare(&self, name: &str, found: &[f64], expected: &[f64], on: &str) {
        let mut sizes: Vec<f64> = expected.iter().map(|value| value.abs()).filter(|size| size.is_finite()).collect();
        sizes.sort_by(f64::total_cmp);
        // The kernel for attention's gradient subtracts two sums of the inputs' size, which its definition
        // computes as one, so a gradient that is exactly zero there is rounding in it.
        let floor = if follows_attention_gradient(self.graph, name) { 1.0 } else { 1e-2 };
        let typical = sizes.get(sizes.len() * 3 / 4).map_or(0.0, |size| size.max(floor));
        for (position, (&found, &expected)) in found.iter().zip(expected).enumerate() {
            let excess = distance(found, expected) - TOLERANCE * (expected.abs().min(1e38) + typical);
            let explains = |run: usize| {
                let mut rounded = self.rounded.borrow_mut();
                if run == rounded.len() {
                    rounded.push(self.run_rounded(run as u64));
                }
                excess <= ROUNDING.0 * distance(rounded[run][name][position], expected)
            };
            assert!(
                excess <= 0.0 || (0..ROUNDING.1).any(explains),
                "element {position} of {name} is {found}, not {expected}, {on}"
            );
        }
    }

    /// With every inexact result off by a few units in the last place.
    fn run_rounded(&self, run: u64) -> Tensors {
        // Equal values stay equal, so that ties stay ties.
        let round = |exact: f64| {
            let error = Rng::with_seed(exact.to_bits() ^ run).f64() - 0.5;
            match self.precision {
                Precision::F32 if f64::from(exact as f32) == exact => exact,
                Precision::F32 => ((exact * (1.0 + error * 1e-6)) as f32).into(),
                // Rounded operands move too, which stands for the rounding inside an opaque kernel.
                Precision::Bf16 => Function::Cast.evaluate(&[exact * (1.0 + error * 1e-2)], DType::Bf16),
            }
        };
        interpret_rounded(self.reference, &self.dims, &self.given, &round, run as usize)
    }

    /// The interpreter and the kernels share their derivatives, so each `slope_x` is also compared with
    /// what the loss does when `x` moves in a random direction.
    pub fn check_slopes(&self) -> Slopes {
        const STEP: f64 = 1e-6;
        let mut graph = self.graph.clone();
        let names = graph.names.clone();
        for (name, value) in names.iter().filter(|(name, _)| name == "loss" || name.starts_with("slope_")) {
            let (name, shape) = (name.clone(), graph[*value].shape.clone());
            let (role, dtype, layout) = (Role::Output, DType::F32, Layout::RowMajor);
            graph.writes.push((graph.storages.len(), *value));
            graph.storages.push(Storage { layout, ..Storage::new(name, role, shape, dtype) });
        }
        let (centre, mut random) = (interpret(&graph, &self.dims, &self.given), Rng::with_seed(0));
        let slopes = centre.iter().filter_map(|(name, gradient)| Some((name.strip_prefix("slope_")?, gradient)));
        let (mut moves, mut slope, mut scale) = (Vec::new(), 0.0, 0.0);
        for (name, gradient) in slopes {
            let direction: Vec<f64> = gradient.iter().map(|_| random.f64() * 2.0 - 1.0).collect();
            slope += gradient.iter().zip(&direction).map(|(derivative, along)| derivative * along).sum::<f64>();
            scale = gradient.iter().copied().fold(scale, f64::hypot);
            moves.push((if self.given.contains_key(name) { name.into() } else { format!("self.{name}") }, direction));
        }
        if moves.is_empty() || self.must_fail() || !slope.is_finite() {
            return Slopes::Absent;
        }
        let loss = centre["loss"][0];
        let measured = |step: f64| {
            let mut given = self.given.clone();
            for (name, direction) in &moves {
                given
                    .get_mut(name)
                    .unwrap()
                    .iter_mut()
                    .zip(direction)
                    .for_each(|(value, along)| *value += step * along);
            }
            (interpret(&graph, &self.dims, &given)["loss"][0] - loss) / step
        };
        let agree = |one: f64, other: f64| (one - other).abs() <= 1e-5 * (scale + 1e-2 * loss.abs() + 1e-2);
        let sides = [measured(STEP), measured(-STEP)];
        if agree((sides[0] + sides[1]) / 2.0, slope) {
            return Slopes::Agree;
        }
        let is_steady = || {
            [sides[1], measured(STEP / 8.0)]
                .iter()
                .all(|other| (other - sides[0]).abs() <= 0.1 * (slope - sides[0]).abs().min(sides[0].abs() + 1e-6))
        };
        assert!(!is_steady(), "the gradients give the slope {slope}, but it is {}", sides[0]);
        Slopes::Unsteady
    }
}

/// Whether what is written to the storage `name` is computed from a gradient of attention.
fn follows_attention_gradient(graph: &Graph, name: &str) -> bool {
    fn is_gradient(op: &Op) -> bool {
        match op {
            Op::Scan(scan) => scan.body.values().any(|value| is_gradient(&scan.body[value].op)),
            _ => matches!(op, Op::Defined),
        }
    }
    let mut follows = std::collections::HashSet::new();
    for value in graph.values() {
        if is_gradient(&graph[value].op) || graph[value].inputs.iter().any(|input| follows.contains(input)) {
            follows.insert(value);
        }
    }
    graph.writes.iter().any(|(storage, value)| graph.storages[*storage].name == name && follows.contains(value))
}

fn distance(one: f64, other: f64) -> f64 {
    match (one - other).abs() {
        _ if one == other || (one.is_nan() && other.is_nan()) => 0.0,
        distance if distance.is_nan() => f64::INFINITY,
        distance => distance,
    }
}

/// A value that the host could give or a model hold.
fn element(storage: &Storage, random: &mut Rng, beyond: u32) -> f64 {
    let name = &storage.name;
    match (storage.dtype, name.split_once("_below_")) {
        (_, Some((_, limit))) => random.u32(..limit.parse::<u32>().unwrap() + beyond).into(),
        (DType::U32, _) if name.starts_with("random") => random.u32(..).into(),
        (DType::U32, _) if storage.role != Role::Scalar => random.u32(..4).into(),
        (DType::U32 | DType::Bool, _) => random.bool().into(),
        (DType::I32, _) => random.i32(-6..7).into(),
        (DType::U8, _) => random.u8(..).into(),
        (DType::Bf16, _) => f64::from(random.i8(..)) / 128.0,
        _ if name.ends_with(".step") => random.u32(..4).into(),
        _ if name.ends_with("grad_avg") => (random.f32() * 0.1).into(),
        _ if name.starts_with("opt") || name.ends_with("running_var") => (0.1 + random.f32() * 0.8).into(),
        _ => (random.f32() * 2.0 - 1.0).into(),
    }
}
