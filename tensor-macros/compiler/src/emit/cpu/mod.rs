//! Prints plans as Rust that runs on `tensor-kernels`: one routine for each distinct kernel, generic
//! over the instruction set, and one constant table for each plan.
//!
//! The text expects the names of `tensor_kernels::generated` to be in scope.

pub(crate) mod instruction;
mod loops;
mod matmul;
mod scopes;
mod sharing;
mod syntax;

use crate::HashMap;
use crate::graph::Storage;
use crate::graph::opaque::Code;
use crate::kernel::{Kernel, Simd, Tiling, Uses};
use crate::plan::{Plan, Task, Work};
use crate::size::Size;
use sharing::{Instance, Instances, Template};
use std::collections::BTreeSet;
use std::fmt::Write;
use std::rc::Rc;
use syntax::{dispatch, routine};
use tensor_abi::Backend;

/// Collects the kernels of several plans, and prints equal ones once.
#[derive(Default)]
pub struct Emitter {
    numbers: HashMap<Template, usize>,
    source: String,
    /// What each routine needs of a thread's scratch.
    scratch: Vec<Scratch>,
    /// The routine of each step of the latest plan.
    launched: Vec<usize>,
    /// Whether threads share even the smallest kernel.
    is_eager: bool,
    /// Whether some routine or guard counts beyond 32 bits.
    needs_64_bits: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Scratch {
    None,
    /// The `MatmulBounds` of a call of the shared routine.
    Matmul(String),
    /// A constant expression.
    Bytes(String),
}

/// What printing one plan's table needs.
struct Table<'a> {
    plan: &'a Plan,
    instances: Instances,
    /// The routine of each kernel that has been met.
    numbers: HashMap<*const Kernel, usize>,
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
        let mut table = Table { plan, instances: sharing::instances(plan), numbers: HashMap::default(), dims };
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

    /// For each step of the latest program, the position of its routine among those of `kernels`.
    pub fn routines(&self) -> &[usize] {
        &self.launched
    }

    /// The items that the programs refer to. A form feed, which is white space to rustc, ends each routine's.
    pub fn kernels(self) -> String {
        self.source
    }

    /// A constant expression for the most that any step of the latest program needs.
    fn scratch_bytes(&self) -> String {
        let needs: BTreeSet<&Scratch> = self.launched.iter().map(|&routine| &self.scratch[routine]).collect();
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
                    let kernel = Rc::as_ptr(&step.kernel);
                    let Instance { template, offsets, arguments } = &table.instances[&kernel];
                    let places =
                        step.operands.iter().zip(offsets).map(|(&storage, &at)| place(table.plan, storage, at));
                    let arguments =
                        arguments.iter().map(|&number| format!("Place::of({})", instruction::float(number)));
                    let operands = places.chain(arguments).collect::<Vec<_>>().join(", ");
                    let (step, number) =
                        (self.launched.len(), *table.numbers.entry(kernel).or_insert_with(|| self.routine(template)));
                    self.launched.push(number);
                    writeln!(
                        text,
                        "Step::Launch {{ step: {step}, kernel: &KERNEL_{number}, operands: &[{operands}], barrier: {barrier} }},"
                    )
                }
            };
        }
        text
    }

    fn routine(&mut self, template @ Template { kernel, tiling, parameters }: &Template) -> usize {
        if let Some(&number) = self.numbers.get(template) {
            return number;
        }
        self.needs_64_bits |= kernel.nest().is_some_and(|nest| {
            let kept_points = nest.points_along(!nest.reduced);
            !nest.indices().chain(&nest.axes).chain([&kept_points]).all(is_narrow)
        });
        let number = self.numbers.len();
        let name = format!("Kernel{number}");
        let called = |statements: String| routine(&name, "call", "Call", &statements);
        let (is_interleaved, routines, scratch) = match (kernel, *tiling) {
            (Kernel::Loops(nest) | Kernel::Scatter(nest), Some(Tiling::Simd(tiling))) => {
                let tiling = if self.is_eager { Simd { grain: 1, ..tiling } } else { tiling };
                (tiling.is_interleaved, called(loops::statements(nest, parameters, tiling)), Scratch::None)
            }
            (Kernel::Matmul(matmul, epilogue), Some(Tiling::Simd(tiling))) => {
                let scratch = if matmul.quantization.is_some() {
                    Scratch::Bytes(format!("quantized_scratch_bytes({})", epilogue.axes[0].bound()))
                } else if tiling.is_specialized {
                    Scratch::None
                } else {
                    Scratch::Matmul(matmul::bounds(matmul, epilogue))
                };
                (false, matmul::routines(&name, matmul, epilogue, parameters, tiling), scratch)
            }
            (Kernel::Opaque(call), _)
                if let Code::Cpu { statements, scratch_bytes } = call.routine.code(&call.views, Backend::Cpu) =>
            {
                let declarations = scopes::declarations(&Uses::of(kernel), &call.operands);
                (false, called(declarations + &statements), Scratch::Bytes(scratch_bytes))
            }
            _ => panic!("`{kernel}` was not planned for the CPU"),
        };
        // With a module each, rustc can compile them side by side.
        let _ = write!(
            self.source,
            "mod kernel{number} {{ pub struct {name}; }}\nuse kernel{number}::{name};\n\
             static KERNEL_{number}: Dispatch<Call> = {};\n{routines}\x0c",
            dispatch(&name, is_interleaved)
        );
        self.numbers.insert(template.clone(), number);
        self.scratch.push(scratch);
        number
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
