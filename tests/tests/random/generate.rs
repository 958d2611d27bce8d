//! Writes a program from a seed. It proposes an expression, and keeps it if the language accepts it.

use crate::program::{Definition, Kind, Program, Type};
use crate::recipe::{self, Recipe};
use fastrand::Rng;
use tensor_compiler::graph::{DType, Graph, Op};
use tensor_compiler::size::Size;

/// Around the widths of vectors, panels and tiles.
const SIZES: [usize; 16] = [1, 1, 2, 2, 3, 3, 4, 5, 6, 7, 8, 9, 15, 16, 17, 33];
/// Around the sizes at which sums are cut, loops interleaved and products blocked.
const LONG_SIZES: [usize; 8] = [48, 64, 67, 129, 256, 300, 1031, 4099];

pub struct Generator {
    pub random: Rng,
    pub program: Program,
    /// No tensor has more elements at the bounds.
    room: i64,
    is_large: bool,
}

pub fn generate(seed: u64) -> Program {
    let mut random = Rng::with_seed(seed);
    let is_large = random.u8(..12) == 0;
    let bounds = [[2, 3, 4, 5], [3, 7, 9, 18]].map(|bounds| random.choice(bounds).unwrap());
    let optimizer = random.choice(["Sgd", "Adam", "AdamW", "RmsProp"]).unwrap();
    let program = Program { bounds, optimizer, definitions: Vec::new(), kept: Vec::new() };
    let mut generator = Generator { random, program, room: if is_large { 40_000 } else { 2_000 }, is_large };

    let rank = generator.random.choice([1, 2, 2, 2, 3, 3, 4, 4, 4]).unwrap();
    while generator.program.definitions.is_empty() {
        let sizes = (0..rank).map(|axis| generator.size(axis != 1 || rank < 3)).collect();
        generator.attempt(|own| Some((own.fresh(Type { sizes, dtype: DType::F32 }), "v".into())));
    }
    let (length, mut written, mut has_slope) = (generator.random.usize(2..=if is_large { 4 } else { 7 }), 0, true);
    while written < length {
        let mut recipe: Option<&Recipe> = None;
        let is_accepted = generator.attempt(|own| {
            let operand = own.recent(|_| true)?;
            let chosen = recipe.insert(recipe::choose(&mut own.random, operand.tensor.as_ref()?)?);
            Some((chosen.expand(own, &operand), "v".into()))
        });
        written += usize::from(is_accepted);
        has_slope &= !is_accepted || recipe.is_some_and(|recipe| recipe.has_slope);
    }
    generator.finish(has_slope)
}

impl Generator {
    pub fn size(&mut self, may_be_bounded: bool) -> String {
        if may_be_bounded && self.random.u8(..3) == 0 {
            return self.random.choice(["B", "B", "T", "T", "2 * B", "T + 2"]).unwrap().into();
        }
        let sizes: &[usize] = if self.is_large && self.random.bool() { &LONG_SIZES } else { &SIZES };
        self.random.choice(sizes).unwrap().to_string()
    }

    /// A tensor that `fits`, and more likely a late one.
    pub fn recent(&mut self, fits: impl Fn(&Type) -> bool) -> Option<Definition> {
        let is_candidate =
            |own: &&Definition| matches!(own.kind, Kind::Expression(_)) && own.tensor.as_ref().is_some_and(&fits);
        let candidates: Vec<&Definition> = self.program.definitions.iter().filter(is_candidate).collect();
        let chosen = if self.random.u8(..3) > 0 { candidates.last() } else { self.random.choice(&candidates) };
        chosen.map(|&own| own.clone())
    }

    /// A tensor that `fits`, or else a new one of type `ty`.
    pub fn any(&mut self, ty: Type, fits: impl Fn(&Type) -> bool) -> String {
        let candidates = self.program.definitions.iter().filter(|own| own.tensor.as_ref().is_some_and(&fits));
        match self.random.choice(candidates.collect::<Vec<_>>()) {
            Some(own) if self.random.bool() => own.name.clone(),
            _ => self.fresh(ty),
        }
    }

    /// An argument or a parameter.
    pub fn fresh(&mut self, ty: Type) -> String {
        let sizes = ty.sizes.join(", ");
        if ty.dtype.is_float() && !sizes.contains(['B', 'T']) && self.random.bool() {
            return self.define("self.p", "", Kind::Field(format!("Param![{sizes}]")), Some(ty));
        }
        self.define("x", "", Kind::Argument, Some(ty))
    }

    pub fn define(&mut self, prefix: &str, suffix: &str, kind: Kind, tensor: Option<Type>) -> String {
        let name = format!("{prefix}{}{suffix}", self.program.definitions.len());
        self.program.definitions.push(Definition { name: name.clone(), kind, tensor });
        name
    }

    /// Defines the expression that `write` gives, under its prefix, or undoes all that `write` did.
    fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Option<(String, String)>) -> bool {
        let before = self.program.definitions.len();
        let typed = write(self).and_then(|(text, prefix)| Some((self.type_of(&text)?, text, prefix)));
        match typed {
            Some((ty, text, prefix)) => drop(self.define(&prefix, "", Kind::Expression(text), Some(ty))),
            None => self.program.definitions.truncate(before),
        }
        self.program.definitions.len() > before
    }

    fn type_of(&self, expression: &str) -> Option<Type> {
        let mut probe = self.program.clone();
        let kind = Kind::Expression(format!("let probe = {expression}"));
        probe.definitions.push(Definition { name: "probe".into(), kind, tensor: None });
        probe.kept = vec!["probe".into()];
        let graph = probe.trace()?;
        let node = &graph[graph.names.iter().rfind(|(name, _)| name == "probe")?.1];
        let mut tensors = graph.storages.iter().map(|storage| &storage.shape).chain([&node.shape]);
        let fits = node.shape.len() <= 5 && tensors.all(|shape| Size::product(shape).bound() <= self.room);
        (fits && work(&graph) <= 50 * self.room)
            .then(|| Type { sizes: node.shape.iter().map(Size::to_string).collect(), dtype: node.dtype })
    }

    /// Returns what nothing uses, and usually adds a loss, its gradients and a step.
    fn finish(mut self, has_slope: bool) -> Program {
        let all = self.program.definitions.clone();
        let is_used = |name: &str| all.iter().any(|user| user.mentions(name));
        let (values, leaves): (Vec<_>, Vec<_>) = all.iter().partition(|own| matches!(own.kind, Kind::Expression(_)));
        let results: Vec<_> =
            values.into_iter().filter(|own| !is_used(&own.name) || self.random.u8(..8) == 0).collect();
        self.program.kept = results.iter().map(|own| own.name.clone()).collect();
        let floats = |own: &&Definition| own.tensor.as_ref().is_some_and(|ty| ty.dtype.is_float());
        let mut terms = Vec::new();
        for own in results.into_iter().filter(floats) {
            terms.push(match self.random.u8(..4) {
                0 => format!("{}.square().mean()", own.name),
                _ => format!("({} * {}).sum()", own.name, self.define("x", "", Kind::Argument, own.tensor.clone())),
            });
        }
        if terms.is_empty() || self.random.u8(..4) == 0 {
            return self.program;
        }

        let scalar = Some(Type { sizes: Vec::new(), dtype: DType::F32 });
        self.program.definitions.push(Definition {
            name: "loss".into(),
            kind: Kind::Expression(terms.join(" + ")),
            tensor: scalar,
        });
        if self.random.bool() {
            self.program.kept = vec!["loss".into()];
        }
        for (position, leaf) in leaves.into_iter().filter(floats).enumerate() {
            if position == 0 || self.random.bool() {
                // The name asks for a comparison with finite differences.
                let name =
                    format!("{}_{}", if has_slope { "slope" } else { "gradient" }, leaf.name.replace("self.", ""));
                self.keep_if_accepted(name, format!("grad(loss, {})", leaf.name), leaf.tensor.clone());
            }
        }
        if self.random.bool() {
            let clipping = if self.random.u8(..4) == 0 { ".clip_norm(0.5)" } else { "" };
            self.keep_if_accepted("update".into(), format!("opt.step(self, loss.backward(){clipping})"), None);
        }
        self.program
    }

    fn keep_if_accepted(&mut self, name: String, text: String, tensor: Option<Type>) {
        let mut longer = self.program.clone();
        longer.kept.push(name.clone());
        longer.definitions.push(Definition { name, kind: Kind::Expression(text), tensor });
        if longer.trace().is_some() {
            self.program = longer;
        }
    }
}

/// Roughly the interpreter's steps at the bounds.
fn work(graph: &Graph) -> i64 {
    let elements = |shape: &[Size]| Size::product(shape).bound();
    let steps = graph.values().map(|value| &graph[value]).map(|node| match &node.op {
        Op::Matmul => elements(&node.shape) * graph[node.inputs[0]].shape.last().unwrap().bound(),
        Op::Convolve(..) => elements(&node.shape) * elements(&graph[node.inputs[1]].shape[1..]),
        Op::Scan(scan) => scan.length.bound() * (work(&scan.body) + 100),
        _ => elements(&node.shape),
    });
    steps.sum()
}
