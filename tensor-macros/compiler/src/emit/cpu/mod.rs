//! Prints plans as Rust that runs on `tensor-kernels`: routines that are generic over the instruction set, a static for
//! each distinct kernel, and one constant table for each plan.
//!
//! The text expects the names of `tensor_kernels::generated` to be in scope.

pub(crate) mod instruction;
mod loops;
mod matmul;
mod module;
mod offsets;
mod scopes;
mod sharing;
mod syntax;

use crate::HashMap;
use crate::graph::Storage;

use crate::kernel::{Kernel, Simd, Tiling};
use crate::plan::{Plan, Task, Work};
use crate::size::Size;
pub use module::Module;
use module::{Printed, Scratch};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::rc::Rc;

/// Collects the kernels of several plans, and prints equal ones once.
#[derive(Default)]
pub struct Emitter {
    numbers: HashMap<(Kernel, Option<Tiling>), usize>,
    printed: Vec<Printed>,
    /// The kernel of each step of the latest plan.
    launched: Vec<usize>,
    /// Whether threads share even the smallest kernel.
    is_eager: bool,
    /// Whether some routine or guard counts beyond 32 bits.
    needs_64_bits: bool,
}

/// What printing one plan's table needs.
struct Table<'a> {
    plan: &'a Plan,
    /// The number of each kernel that has been met, and the offsets of its operands.
    known: HashMap<*const Kernel, (usize, Vec<i64>)>,
    dims: usize,
}

impl Emitter {
    /// For tests, whose kernels would otherwise be too small to share.
    pub fn eager() -> Emitter {
        Emitter { is_eager: true, ..Emitter::default() }
    }

    /// A constant expression of type `Program`, for a plan of the CPU with `dims` bounded dimensions.
    pub fn program(&mut self, plan: &Plan, dims: usize) -> String {
        self.launched.clear();
        let mut table = Table { plan, known: HashMap::default(), dims };
        let (setup, call) = plan.tasks.split_at(plan.setup_tasks);
        let (unguarded, guarded) = call.split_at(plan.unguarded_tasks - plan.setup_tasks);
        let [once, unguarded, guarded] = [setup, unguarded, guarded].map(|tasks| self.steps(&mut table, tasks, false));
        self.needs_64_bits |= !plan.guards.iter().all(|guard| is_narrow(&guard.limit));
        let guards = plan.guards.iter().map(|guard| {
            format!(
                "Guard {{ value: {}, limit: {} }},",
                place(plan, guard.storage, 0),
                // A constant limit, such as that of an `i32`, may pass an `isize` of 32 bits.
                guard.limit.as_constant().map_or_else(
                    || format!("|dims| ({})(dims) as u64", size_function(&guard.limit, dims)),
                    |limit| format!("|_| {}", limit.max(0))
                )
            )
        });
        let guards: String = guards.collect();
        let (scratch, work) = (self.scratch_bytes(), |tasks| self.work_function(tasks, dims));
        let setup = if setup.is_empty() {
            "None".into()
        } else {
            let (sources, work) = (plan.sources_of_tables(), work(setup));
            format!(
                "Some(&Setup {{ program: Program {{ guarded: &[{once}], work: {work}, scratch_bytes: {scratch}, ..Program::EMPTY }}, \
                 buffers: {}, dims: {} }})",
                sources.buffers, sources.dims
            )
        };
        format!(
            "Program {{ setup: {setup}, unguarded: &[{unguarded}], guards: &[{guards}], guarded: &[{guarded}], work: {}, \
             scratch_bytes: {scratch} }}",
            work(call)
        )
    }

    /// Work that is plenty at any size is given as a constant, which a target of 32 bits can hold.
    fn work_function(&self, tasks: &[Task], dims: usize) -> String {
        const PLENTY: i64 = 1 << 30;
        let work = (!self.is_eager).then(|| total_work(tasks, &mut HashMap::default()));
        size_function(&work.filter(|work| work.range().0 < PLENTY).unwrap_or(PLENTY.into()), dims)
    }

    /// Whether the programs so far are right only where an `isize` has 64 bits.
    pub fn needs_64_bits(&self) -> bool {
        self.needs_64_bits
    }

    /// For each step of the latest program, the position of its kernel in the module's listing.
    pub fn routines(&self) -> &[usize] {
        &self.launched
    }

    /// The items that the programs refer to.
    pub fn finish(self) -> Module {
        Module::of(&self.printed)
    }

    /// A constant expression for the most that any step of the latest program needs.
    fn scratch_bytes(&self) -> String {
        let needs: BTreeSet<&Scratch> = self.launched.iter().map(|&kernel| &self.printed[kernel].scratch).collect();
        let bounds =
            needs.iter().filter_map(|need| if let Scratch::Matmul(bounds) = need { Some(&**bounds) } else { None });
        let of_matmuls = format!("matmul_scratch_bytes(&[{}])", bounds.collect::<Vec<_>>().join(", "));
        needs.iter().fold(of_matmuls, |most, need| match need {
            Scratch::Bytes(bytes) => format!("larger({most}, {bytes})"),
            _ => most,
        })
    }

    fn steps(&mut self, table: &mut Table, tasks: &[Task], is_in_a_loop: bool) -> String {
        let mut text = String::new();
        for (position, task) in tasks.iter().enumerate() {
            let barrier = tasks[..position].last().map_or(is_in_a_loop, |before| before.phase != task.phase);
            let _ = match &task.work {
                Work::Loop(inner) => {
                    let (counter, length) = (inner.counter, size_function(&inner.length, table.dims));
                    let steps = self.steps(table, &inner.body, true);
                    writeln!(
                        text,
                        "Step::Loop {{ counter: {counter}, length: {length}, steps: &[{steps}], barrier: {barrier} }},"
                    )
                }
                Work::Step(step) => {
                    let (number, offsets) = table.known.entry(Rc::as_ptr(&step.kernel)).or_insert_with(|| {
                        let (kernel, offsets) = offsets::rebased(&step.kernel);
                        (self.number(kernel, step.tiling), offsets)
                    });
                    let places =
                        step.operands.iter().zip(&*offsets).map(|(&storage, &at)| place(table.plan, storage, at));
                    let (step, operands) = (self.launched.len(), places.collect::<Vec<_>>().join(", "));
                    self.launched.push(*number);
                    writeln!(
                        text,
                        "Step::Launch {{ step: {step}, kernel: &KERNEL_{number}, operands: &[{operands}], barrier: {barrier} }},"
                    )
                }
            };
        }
        text
    }

    fn number(&mut self, kernel: Kernel, tiling: Option<Tiling>) -> usize {
        *self.numbers.entry((kernel, tiling)).or_insert_with_key(|(kernel, _)| {
            self.needs_64_bits |= kernel.nest().is_some_and(|nest| {
                let kept_points = nest.points_along(!nest.reduced);
                !nest.indices().chain(&nest.axes).chain([&kept_points]).all(is_narrow)
            });
            let simd = match tiling {
                Some(Tiling::Simd(simd)) => Some(if self.is_eager { Simd { grain: 1, ..simd } } else { simd }),
                _ => None,
            };
            self.printed.push(Printed::of(kernel, simd));
            self.printed.len() - 1
        })
    }
}

/// A closure from a call's `dims` bounded dimensions to `size`, or to zero if that is negative.
pub fn size_function(size: &Size, dims: usize) -> String {
    let names: String = (0..dims).map(|dim| format!("let d{dim} = dims[{dim}] as isize; ")).collect();
    format!("|dims: &[usize]| {{ {names}isize::max({}, 0) as usize }}", size.code())
}

/// A constant index is an integer's value, which wraps around alike at either width.
fn is_narrow(size: &Size) -> bool {
    size.as_constant().is_some_and(|constant| constant < 1 << 32) || size.fits_32_bits()
}

fn place(plan: &Plan, storage: usize, element: i64) -> String {
    let Storage { buffer, offset, dtype, .. } = plan.storages[storage];
    format!("Place {{ buffer: {buffer}, offset: {} }}", offset + element as usize * dtype.bytes())
}

/// `known` has the work of each kernel that has been met.
fn total_work(tasks: &[Task], known: &mut HashMap<*const Kernel, Size>) -> Size {
    tasks.iter().fold(Size::ZERO, |sum, task| match &task.work {
        Work::Step(step) => sum + &*known.entry(Rc::as_ptr(&step.kernel)).or_insert_with(|| step.kernel.work()),
        Work::Loop(inner) => sum + total_work(&inner.body, known) * &inner.length,
    })
}
