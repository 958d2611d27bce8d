//! Shows what the compiler makes of six tiny models.

#[path = "chain/model.rs"]
mod chain;
#[path = "convolution/model.rs"]
mod convolution;
#[path = "linear/model.rs"]
mod linear;
#[path = "recurrence/model.rs"]
mod recurrence;
#[path = "softmax/model.rs"]
mod softmax;
#[cfg(test)]
mod tests;
#[path = "training/model.rs"]
mod training;

use anyhow::Context;
use clap::{Parser, ValueEnum};
use tensor_core::prelude::*;
use tensor_core::{Kernel, Plan};

#[derive(Parser)]
struct Options {
    #[arg(default_value = "training")]
    model: Example,
    #[arg(default_value = "plan")]
    show: Show,
}

#[derive(Clone, Copy, ValueEnum)]
enum Example {
    Chain,
    Softmax,
    Linear,
    Convolution,
    Recurrence,
    Training,
}

#[derive(Clone, Copy, ValueEnum)]
enum Show {
    Plan,
    Rust,
    Cuda,
    Graph,
    Lifetimes,
}

fn main() -> anyhow::Result<()> {
    let (options, cpu) = (Options::parse(), Cpu::new());
    let plan = match options.model {
        Example::Chain => Workspace::<chain::net::Chain>::new(&cpu)?.plan(),
        Example::Softmax => Workspace::<softmax::net::Softmax>::new(&cpu)?.plan(),
        Example::Linear => Workspace::<linear::net::BlockForward>::new(&cpu)?.plan(),
        Example::Convolution => Workspace::<convolution::net::BlockForward>::new(&cpu)?.plan(),
        Example::Recurrence => Workspace::<recurrence::net::RnnForward>::new(&cpu)?.plan(),
        Example::Training => Workspace::<training::net::MlpTrain>::new(&cpu)?.plan(),
    };
    print!("{}", text(&plan, options.show).context("CUDA C needs `--features tensor-core/cuda`")?);
    Ok(())
}

fn text(plan: &Plan, show: Show) -> Option<String> {
    let kernels = plan.kernels().iter();
    Some(match show {
        Show::Plan => format!("{plan}\n"),
        Show::Rust => kernels.map(Kernel::rust).collect::<Vec<_>>().join("\n"),
        Show::Cuda => kernels.map(Kernel::cuda).collect::<Option<Vec<_>>>()?.join("\n"),
        Show::Graph => plan.graph_svg(),
        Show::Lifetimes => plan.lifetimes_svg(),
    })
}
