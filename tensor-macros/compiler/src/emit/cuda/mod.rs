//! Prints a plan as CUDA C, to follow the templates in `tensor-kernels`.
//!
//! Kernels find their buffers, bounded dimensions and scalars in a frame in device memory, and their
//! grids are sized for the bounds. So one captured graph serves every call.

mod attention;
mod instruction;
mod loops;
mod product;
mod scalar;

use super::{Piece, indented, mentioned, nested};
use crate::HashMap;
use crate::graph::{Role, WORDS};
use crate::plan::{FIRST_COUNTER, Kernel, Plan, Step};
use crate::size::Size;
use std::fmt::Write;

/// Every block has this many threads.
const THREADS: i64 = 256;
/// Each is an entry of a constant table, and a node of the captured graph.
const MAX_LAUNCHES: i64 = 250_000;

/// What a call passes. The frame has a 64-bit slot for each buffer, dimension and guard's limit.
#[derive(Clone, Copy)]
pub struct Counts {
    pub buffers: usize,
    pub dims: usize,
}

pub struct Program {
    pub source: String,
    /// They are named `kernel0`, `kernel1` and so on.
    pub kernels: usize,
    pub launches: Vec<Launch>,
}

pub struct Launch {
    pub step: usize,
    pub kernel: usize,
    pub blocks: u32,
    /// Each operand's buffer, byte offset and greatest size in bytes.
    pub places: Vec<[u64; 3]>,
}

/// A kernel's statements, and what it needs to run.
struct Body {
    code: String,
    blocks: i64,
    shared_floats: i64,
}

pub fn program(plan: &Plan, counts: Counts) -> Result<Program, String> {
    let pieces = nested(&plan.steps, &plan.loops);
    if launch_count(&pieces) > MAX_LAUNCHES {
        return Err(format!(
            "on CUDA each turn of a `scan` launches its kernels, and a call has at most {MAX_LAUNCHES} launches; \
             lower the bound, and carry the state from call to call"
        ));
    }
    let mut builder =
        Builder { plan, counts, source: header(plan, counts), known: HashMap::default(), launches: Vec::new() };
    builder.launch(&pieces, &[], &[]);
    Ok(Program { source: builder.source, kernels: builder.known.len(), launches: builder.launches })
}

/// A turn that launches nothing counts as one.
fn launch_count(pieces: &[Piece]) -> i64 {
    let count = |piece: &Piece| match piece {
        Piece::Step(_) => 1,
        Piece::Loop(own, inside) => own.length.bound().saturating_mul(launch_count(inside).max(1)),
    };
    pieces.iter().map(count).fold(0, i64::saturating_add)
}

struct Builder<'a> {
    plan: &'a Plan,
    counts: Counts,
    source: String,
    /// Each kernel's number and blocks, by what it computes, whether it waits for the guards, and its loops' lengths.
    known: HashMap<(&'a Kernel, bool, Vec<Size>), (usize, u32)>,
    launches: Vec<Launch>,
}

impl<'a> Builder<'a> {
    /// A loop is launched for its bound. Each launch gets its turns as further places, and does nothing
    /// if one lies beyond the call's length.
    fn launch(&mut self, pieces: &[Piece<'a>], lengths: &[Size], turns: &[[u64; 3]]) {
        for piece in pieces {
            match piece {
                Piece::Step(step) => {
                    let (kernel, blocks) = self.kernel(step, lengths);
                    let places = [&places(self.plan, step), turns].concat();
                    self.launches.push(Launch { step: self.plan.number_of(step), kernel, blocks, places });
                }
                Piece::Loop(own, inside) => {
                    let lengths = [lengths, std::slice::from_ref(&own.length)].concat();
                    (1..=own.length.bound() as u64)
                        .for_each(|turn| self.launch(inside, &lengths, &[turns, &[[0, turn, 0]]].concat()));
                }
            }
        }
    }

    fn kernel(&mut self, step: &'a Step, lengths: &[Size]) -> (usize, u32) {
        let (plan, kernel, number) = (self.plan, &step.kernel, self.known.len());
        let is_guarded =
            !plan.guards.is_empty() && step.written().any(|storage| plan.storages[storage].role == Role::State);
        *self.known.entry((kernel, is_guarded, lengths.to_vec())).or_insert_with(|| {
            let mut body = match kernel {
                Kernel::Loops(formula) => loops::body(formula),
                Kernel::Scatter(formula) => loops::scatter(formula),
                Kernel::Product(product, epilogue) => product::body(epilogue, product),
                Kernel::Attention(attention) => attention::body(attention),
            };
            for (depth, length) in lengths.iter().enumerate() {
                body.code.insert_str(0, &format!("if (d{} > {}) return;\n", FIRST_COUNTER + depth, length.code()));
            }
            self.source += &function(number, kernel, &body, (is_guarded, lengths.len()), self.counts);
            (number, body.blocks as u32)
        })
    }
}

fn places(plan: &Plan, step: &Step) -> Vec<[u64; 3]> {
    let storages = step.operands.iter().map(|&storage| &plan.storages[storage]);
    storages.map(|storage| [storage.buffer, storage.offset, storage.bytes()].map(|number| number as u64)).collect()
}

fn header(plan: &Plan, counts: Counts) -> String {
    // Narrow indices are much cheaper to divide. The margin covers padding and partial blocks.
    let points = plan.steps.iter().map(|step| step.kernel.points().bound());
    let largest = plan.storages.iter().map(|storage| storage.bytes() as i64).chain(points).max().unwrap_or(0);
    let mut header =
        format!("typedef {} Index;\nDEFINE_INDEX_ARITHMETIC\n", if largest < 1 << 30 { "int" } else { "long long" });
    let limits = counts.buffers + counts.dims;
    let _ = writeln!(header, "constexpr int FRAME_SLOTS = {};", limits + plan.guards.len());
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

fn function(number: usize, kernel: &Kernel, body: &Body, (is_guarded, loops): (bool, usize), counts: Counts) -> String {
    let mut code = String::from("READABLE(frame, 8 * FRAME_SLOTS);\n");
    if is_guarded {
        code += "if (a_guard_failed(frame)) return;\n";
    }
    if body.shared_floats > 0 {
        let _ = writeln!(
            code,
            "__shared__ __align__(16) float shared[{}];\nSHARED(shared, sizeof(shared));",
            body.shared_floats
        );
    }
    for dim in mentioned(&body.code, 'd') {
        let _ = match dim.checked_sub(FIRST_COUNTER) {
            Some(depth) => {
                writeln!(code, "const Index d{dim} = places.of[{}].offset;", kernel.operands().len() + depth)
            }
            None => writeln!(code, "const Index d{dim} = frame[{}];", counts.buffers + dim),
        };
    }
    for operand in mentioned(&body.code, 'p') {
        let access = if kernel.written().any(|written| written == operand) { "" } else { "const " };
        let element = format!("{access}{}", instruction::stored(kernel.operands()[operand]));
        let _ = writeln!(code, "{element}* __restrict__ p{operand} = operand<{element}>(frame, places.of[{operand}]);");
    }
    let parameters = format!("const u64* __restrict__ frame, const Places<{}> places", kernel.operands().len() + loops);
    format!("\nKERNEL(kernel{number})({parameters}) {{\n{}}}\n", indented(&(code + &body.code)))
}

/// `header`, and `inside` between braces.
fn braced(header: &str, inside: &str) -> String {
    format!("{header} {{\n{}}}\n", indented(inside))
}
