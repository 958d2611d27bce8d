//! Prints a plan as CUDA C, to follow the templates in `tensor-kernels`.
//!
//! Kernels find their buffers, bounded dimensions and scalars in a frame in device memory, and their
//! grids are sized for the bounds. So one graph serves every call.

pub(crate) mod instruction;
mod loops;
mod matmul;
mod packs;
mod scalar;
mod syntax;

pub(crate) use syntax::braced;

use super::{indented, table_of};
use crate::HashMap;
use crate::graph::Role;
use crate::graph::opaque::Code;
use crate::kernel::{ExprKind, Kernel, Tiling, Uses};
use crate::plan::{Plan, Step, Task, Work};
use crate::size::Size;
use std::fmt::Write;
use std::ops::Range;
use std::rc::Rc;
use syntax::Body;
use tensor_abi::cuda::Place;
use tensor_abi::{Backend, FIRST_COUNTER, WORDS};

/// Before CUDA 12.1 a kernel's parameters have 4,096 bytes, and the frame's address takes 8 of them.
const MOST_PLACES: usize = (4096 - 8) / size_of::<Place>();

/// What a call passes. The frame has a 64-bit slot for each buffer, dimension and guard's limit.
#[derive(Clone, Copy)]
pub struct Counts {
    pub buffers: usize,
    pub dims: usize,
}

/// This and its parts are described in `tensor-kernels`.
pub struct Program {
    /// A header and then each kernel, with a form feed between any two.
    pub source: String,
    /// They are named `kernel0`, `kernel1` and so on.
    pub kernels: usize,
    pub launches: Vec<Launch>,
    pub loops: Vec<Loop>,
}

impl Program {
    /// For each step, the position of its kernel among the parts of `source`.
    pub fn routines(&self) -> Vec<usize> {
        self.launches.iter().map(|launch| 1 + launch.kernel).collect()
    }

    /// The distinct lengths of the loops, and for each loop the position of its own among them.
    pub fn lengths(&self) -> (Vec<&Size>, Vec<usize>) {
        let mut distinct = Vec::new();
        let positions = self.loops.iter().map(|Loop { length, .. }| {
            distinct.iter().position(|&known| known == length).unwrap_or_else(|| {
                distinct.push(length);
                distinct.len() - 1
            })
        });
        let positions = positions.collect();
        (distinct, positions)
    }
}

pub struct Launch {
    pub step: usize,
    pub kernel: usize,
    pub blocks: u32,
    pub phase: usize,
    pub places: Vec<Place>,
}

pub struct Loop {
    pub launches: Range<usize>,
    pub length: Size,
}

/// What tells one kernel's source from another's.
#[derive(PartialEq, Eq, Hash)]
struct Variant {
    kernel: *const Kernel,
    /// Whether it does nothing after a guard has failed.
    is_guarded: bool,
    has_wide_indices: bool,
    /// The lengths of the loops around it.
    lengths: Vec<Size>,
    /// Its operands' places, if they are too many for its parameters and so are written in its source.
    fixed_places: Option<Vec<Place>>,
}

pub fn program(plan: &Plan, counts: Counts) -> Program {
    let program = Program { source: header(plan, counts), kernels: 0, launches: Vec::new(), loops: Vec::new() };
    let mut builder = Builder { plan, counts, known: HashMap::default(), program };
    builder.launch(&plan.tasks, &[]);
    builder.program
}

struct Builder<'a> {
    plan: &'a Plan,
    counts: Counts,
    /// Each kernel's number and blocks.
    known: HashMap<Variant, (usize, u32)>,
    program: Program,
}

impl Builder<'_> {
    /// `lengths` are those of the loops around `tasks`.
    fn launch(&mut self, tasks: &[Task], lengths: &[Size]) {
        for (position, task) in tasks.iter().enumerate() {
            let shares_a_phase = position > 0 && tasks[position - 1].phase == task.phase;
            let phase = self.program.launches.last().map_or(0, |last| last.phase + usize::from(!shares_a_phase));
            match &task.work {
                Work::Step(step) => self.launch_step(step, phase, lengths),
                Work::Loop(inner) => {
                    let (first, position) = (self.program.launches.len(), self.program.loops.len());
                    self.launch(&inner.body, &[lengths, std::slice::from_ref(&inner.length)].concat());
                    let launches = first..self.program.launches.len();
                    self.program.loops.insert(position, Loop { launches, length: inner.length.clone() });
                }
            }
        }
    }

    fn launch_step(&mut self, step: &Step, phase: usize, lengths: &[Size]) {
        let (plan, program) = (self.plan, &mut self.program);
        let is_guarded =
            !plan.guards.is_empty() && step.written().any(|storage| plan.storages[storage].role == Role::State);
        let mut places = places(plan, step);
        // C++ has no empty array, so one place stays a parameter.
        let fixed_places = (places.len() + lengths.len() > MOST_PLACES)
            .then(|| std::mem::replace(&mut places, vec![Place::default()]));
        let variant = Variant {
            kernel: Rc::as_ptr(&step.kernel),
            is_guarded,
            has_wide_indices: has_wide_indices(plan, step),
            lengths: lengths.to_vec(),
            fixed_places,
        };
        let (kernel, blocks) = *self.known.entry(variant).or_insert_with_key(|variant| {
            let (number, body) = (program.kernels, body(step));
            program.source += &function(number, &step.kernel, variant, &body, self.counts);
            program.kernels += 1;
            (number, body.blocks as u32)
        });
        program.launches.push(Launch { step: program.launches.len(), kernel, blocks, phase, places });
    }
}

fn body(step: &Step) -> Body {
    match (&*step.kernel, step.tiling) {
        (Kernel::Loops(nest) | Kernel::Scatter(nest), Some(Tiling::Teams(teams))) => loops::teams(nest, teams),
        (Kernel::Scatter(nest), Some(Tiling::Owners(owners))) => loops::owners(nest, owners),
        (Kernel::Matmul(matmul, epilogue), Some(Tiling::Blocks(blocks))) => matmul::blocks(matmul, epilogue, blocks),
        (Kernel::Opaque(call), _)
            if let Code::Cuda { statements, blocks, shared_bytes } = call.routine.code(&call.views, Backend::Cuda) =>
        {
            Body { code: statements, blocks, shared_bytes }
        }
        (kernel, _) => panic!("`{kernel}` was not planned for CUDA"),
    }
}

fn places(plan: &Plan, step: &Step) -> Vec<Place> {
    let storages = step.operands.iter().map(|&storage| &plan.storages[storage]);
    storages
        .map(|storage| Place {
            buffer: storage.buffer as u64,
            offset: storage.offset as u64,
            bytes: storage.bytes() as u64,
        })
        .collect()
}

/// Whether an index may need more than 32 bits. The margin covers padding and partial blocks.
fn has_wide_indices(plan: &Plan, step: &Step) -> bool {
    let storages = step.operands.iter().map(|&storage| &plan.storages[storage]);
    let terms = if let Kernel::Matmul(matmul, _) = &*step.kernel { matmul.k.bound() } else { 0 };
    let elements = storages.map(|storage| storage.layout.elements(&storage.shape).bound());
    elements.chain([step.kernel.points().bound(), terms]).any(|count| count >= 1 << 30)
}

fn header(plan: &Plan, counts: Counts) -> String {
    let limits = counts.buffers + counts.dims;
    let mut header = format!("constexpr int FRAME_SLOTS = {};\n", limits + plan.guards.len());
    if !plan.guards.is_empty() {
        let failed = plan.guards.iter().enumerate().map(|(number, guard)| {
            let place = format!("Place{{{WORDS}, {}, 4}}", plan.storages[guard.storage].offset);
            format!("*operand<const u32>(frame, {place}) >= frame[{}]", limits + number)
        });
        let failed = failed.collect::<Vec<_>>().join(" ||\n        ");
        let _ = writeln!(header, "DEVICE bool a_guard_failed(const u64* frame) {{\n    return {failed};\n}}");
    }
    header
}

fn function(number: usize, kernel: &Kernel, variant: &Variant, body: &Body, counts: Counts) -> String {
    let Variant { is_guarded, has_wide_indices, lengths, fixed_places, .. } = variant;
    let passed_places = if fixed_places.is_some() { 1 } else { kernel.operands().len() };
    let indices = if *has_wide_indices { "wide" } else { "narrow" };
    let mut code = format!("using namespace {indices};\nREADABLE(frame, 8 * FRAME_SLOTS);\n");
    if *is_guarded {
        code += "if (a_guard_failed(frame)) return;\n";
    }
    if body.shared_bytes > 0 {
        let _ = writeln!(
            code,
            "__shared__ __align__(128) u8 shared[{}];\nSHARED(shared, sizeof(shared));",
            body.shared_bytes
        );
    }
    let mut uses = Uses::of(kernel);
    uses.add_sizes(lengths);
    uses.dims.extend((FIRST_COUNTER..).take(lengths.len()));
    for dim in uses.dims {
        let _ = match dim.checked_sub(FIRST_COUNTER) {
            Some(depth) => {
                writeln!(code, "const Index d{dim} = places.of[{}].offset;", passed_places + depth)
            }
            None => writeln!(code, "const Index d{dim} = frame[{}];", counts.buffers + dim),
        };
    }
    for operand in uses.operands {
        let access = if kernel.written().any(|written| written == operand) { "" } else { "const " };
        let element = format!("{access}{}", instruction::stored(kernel.operands()[operand]));
        let place = match fixed_places.as_ref().map(|places| places[operand]) {
            Some(Place { buffer, offset, bytes }) => format!("Place{{{buffer}, {offset}, {bytes}}}"),
            None => format!("places.of[{operand}]"),
        };
        let _ = writeln!(code, "{element}* __restrict__ p{operand} = operand<{element}>(frame, {place});");
    }
    for (number, expr) in kernel.nest().iter().flat_map(|nest| nest.exprs.iter().enumerate()) {
        if let ExprKind::Literal(numbers, _) = &expr.kind {
            let _ = writeln!(code, "static const u32 table{number}[] = {{{}}};", table_of(numbers, expr.dtype));
            let _ = writeln!(code, "READABLE(table{number}, sizeof(table{number}));");
        }
    }
    // A graph has each loop's iterations up to its bound.
    for (depth, length) in lengths.iter().enumerate() {
        let _ = writeln!(code, "if (d{} > {}) return;", FIRST_COUNTER + depth, length.code());
    }
    let parameters = format!("const u64* __restrict__ frame, const Places<{}> places", passed_places + lengths.len());
    format!("\x0c\nKERNEL(kernel{number})({parameters}) {{\n{}}}\n", indented(&(code + &body.code)))
}
