//! The passes over a plan: its order, horizontal fusion, tiling, and the offsets of its temporaries.

mod horizontal;
mod memory;
mod order;

pub(crate) use memory::assign_offsets;
pub(crate) use order::order;

use crate::HashMap;
use crate::kernel::{Kernel, Tiling};
use crate::plan::Plan;
use crate::target::Target;
use std::rc::Rc;

/// Gives each step the tiling that the target chooses, and lets steps with equal kernels share one.
pub(crate) fn tile(plan: &mut Plan, target: &Target) {
    let mut known: HashMap<Rc<Kernel>, (Rc<Kernel>, Option<Tiling>)> = HashMap::default();
    for task in &mut plan.tasks {
        task.for_each_step_mut(&mut |step| {
            let entry = known.entry(Rc::clone(&step.kernel));
            (step.kernel, step.tiling) =
                entry.or_insert_with_key(|kernel| (Rc::clone(kernel), (target.tile)(kernel))).clone();
        });
    }
}
