//! The six models, and what can be shown of each.

#[path = "chain/model.rs"]
pub mod chain;
#[path = "convolution/model.rs"]
pub mod convolution;
#[path = "linear/model.rs"]
pub mod linear;
#[path = "recurrence/model.rs"]
pub mod recurrence;
#[path = "softmax/model.rs"]
pub mod softmax;
#[path = "training/model.rs"]
pub mod training;

use tensor_core::{Kernel, Plan};

#[derive(Clone, Copy)]
pub enum Show {
    Plan,
    Rust,
    Cuda,
    Graph,
    Lifetimes,
}

pub fn text(plan: &Plan, show: Show) -> Option<String> {
    let kernels = plan.kernels().iter();
    Some(match show {
        Show::Plan => format!("{plan}\n"),
        Show::Rust => kernels.map(Kernel::rust).collect::<Vec<_>>().join("\n"),
        Show::Cuda => plan.for_cuda()?.kernels().iter().map(Kernel::cuda).collect::<Option<Vec<_>>>()?.join("\n"),
        Show::Graph => plan.graph_svg(),
        Show::Lifetimes => plan.lifetimes_svg(),
    })
}
