//! Prints the kernels of all plans together, so that they can share their code.

use super::sharing::{self, Instance, OWN_NUMBER, Variant};
use super::syntax::{declaration, dispatch, launcher, routine};
use super::{loops, matmul, scopes};
use crate::HashMap;
use crate::graph::opaque::Code;
use crate::kernel::{Kernel, Simd, Uses};
use tensor_abi::Backend;

pub struct Module {
    /// What rustc compiles. A form feed, which is white space to it, ends the items that each kernel adds.
    pub source: String,
    /// The same for people to read, in which each kernel also has the items that it shares with earlier ones.
    pub listing: String,
}

/// One kernel's code. It has at least one of the two parts.
pub(super) struct Printed {
    /// The part that uses vectors.
    routine: Option<Variant>,
    is_interleaved: bool,
    /// The statements that describe the kernel to code in `tensor-kernels`.
    launch: Option<String>,
    pub scratch: Scratch,
}

/// What a kernel needs of a thread's scratch.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scratch {
    None,
    /// The `MatmulBounds` of a call of the shared routine.
    Matmul(String),
    /// A constant expression.
    Bytes(String),
}

impl Printed {
    pub fn of(kernel: &Kernel, tiling: Option<Simd>) -> Printed {
        let (code, launch, scratch) = match (kernel, tiling) {
            (Kernel::Loops(nest) | Kernel::Scatter(nest), Some(tiling)) => {
                (Some(declaration() + &routine("call", "Call", &loops::statements(nest, tiling))), None, Scratch::None)
            }
            (Kernel::Matmul(matmul, epilogue), Some(tiling)) => {
                let scratch = if matmul.quantization.is_some() {
                    Scratch::Bytes(format!("quantized_scratch_bytes({})", epilogue.axes[0].bound()))
                } else if tiling.is_specialized {
                    Scratch::None
                } else {
                    Scratch::Matmul(matmul::bounds(matmul, epilogue))
                };
                let launch = (!tiling.is_specialized).then(|| matmul::launch(matmul, epilogue));
                (Some(matmul::routines(matmul, epilogue, tiling)), launch, scratch)
            }
            (Kernel::Opaque(call), _)
                if let Code::Cpu { statements, scratch_bytes } = call.routine.code(&call.views, Backend::Cpu) =>
            {
                let declarations = scopes::declarations(&Uses::of(kernel), &call.operands);
                (None, Some(declarations + &statements), Scratch::Bytes(scratch_bytes))
            }
            _ => panic!("`{kernel}` was not planned for the CPU"),
        };
        let Simd { shares_sizes_from, is_interleaved, .. } = tiling.unwrap_or_default();
        let routine = code.map(|code| Variant::new(&code, shares_sizes_from));
        Printed { routine, is_interleaved, launch, scratch }
    }
}

impl Module {
    pub(super) fn of(kernels: &[Printed]) -> Module {
        let shared = sharing::share(&Vec::from_iter(kernels.iter().filter_map(|kernel| kernel.routine.as_ref())));
        let (mut instances, mut routines, mut launchers) = (shared.instances.iter(), 0, HashMap::default());
        let mut module = Module { source: String::new(), listing: String::new() };
        for (number, Printed { routine, is_interleaved, launch, .. }) in kernels.iter().enumerate() {
            let instance = routine.as_ref().and_then(|_| instances.next());
            let own = instance.map_or(String::new(), |instance| instance.routine.to_string());
            let launch = launch.as_ref().map(|statements| statements.replace(OWN_NUMBER, &own)).map(|statements| {
                let first = *launchers.entry(statements.clone()).or_insert(number);
                (first, launcher(first, &statements))
            });
            let code = match &launch {
                Some((first, _)) => format!("Dispatch::plain(launch{first})"),
                None => dispatch(&own, *is_interleaved),
            };
            let numbers = instance.map_or(&[][..], |instance| &instance.numbers);
            module.add(
                &format!("static KERNEL_{number}: Kernel = Kernel {{ code: {code}, numbers: &{numbers:?} }};\n"),
                true,
            );
            if let Some((first, function)) = launch {
                module.add(&function, first == number);
            }
            if let Some(&Instance { routine, .. }) = instance {
                module.add(&shared.routines[routine], routine == routines);
                routines = routines.max(routine + 1);
            }
            module.add("\x0c", true);
        }
        module
    }

    fn add(&mut self, items: &str, is_new: bool) {
        self.listing += items;
        if is_new {
            self.source += items;
        }
    }
}
