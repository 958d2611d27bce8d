//! The files beside each model of `examples/kernels` are what the compiler makes of it. `UPDATE_EXPECT=1` rewrites them.

// They are files of the checkout, which a GPU's machine may lack.
#![cfg(any(clippy, not(feature = "cuda")))]

#[path = "../../../examples/kernels/models.rs"]
mod models;

use expect_test::expect_file;
use models::{Show, chain, convolution, linear, recurrence, softmax, text, training};
use std::path::Path;
use tensor_abi::Backend;
use tensor_compiler::emit::cuda;
use tensor_compiler::report::summary::{Summary, summaries};
use tensor_compiler::report::tables;
use tensor_compiler::target::CUDA;
use tensor_core::__private::generated::{Description, Extent, Work};
use tensor_core::prelude::*;
use tensor_core::{Entry, Plan};

const TEXTS: [(Show, &str); 3] = [(Show::Plan, "plan.txt"), (Show::Rust, "cpu.rs"), (Show::Cuda, "cuda.cu")];
const PICTURES: [(Show, &str); 2] = [(Show::Graph, "graph.svg"), (Show::Lifetimes, "lifetimes.svg")];

fn check<E: Entry>(name: &str, files: &[(Show, &str)]) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/kernels").join(name);
    let plan = Workspace::<E>::new(&Cpu::with_threads(1)).unwrap().plan();
    for &(show, file) in files {
        let text = text(&plan, show).or_else(|| text(&plan_with_cuda::<E>(&folder), show));
        // The example reaches its models by a shorter path than this test does.
        expect_file![folder.join(file)].assert_eq(&text.unwrap().replace("tests/tests/suite/../../../", ""));
    }
}

/// Without the `cuda` feature the macro prints no CUDA C, so this describes a GPU's plan as the macro would.
fn plan_with_cuda<E: Entry>(folder: &Path) -> Plan {
    // To the parser of a module, the file's own comment is a stray attribute.
    let source = std::fs::read_to_string(folder.join("model.rs")).unwrap().replace("//!", "//");
    let (_, graph) = &tensor_frontend::graphs(&source).unwrap()[0];
    let counts = cuda::Counts { buffers: E::info().buffers, dims: E::info().dims.len() };
    let plan = tensor_compiler::compile(graph, &CUDA);
    let (program, (work, work_of_steps)) = (cuda::program(&plan, counts), summaries(&plan));
    let work = work.into_iter().map(|Summary { kind, lines, .. }| Work {
        kind: kind.leak(),
        lines: lines.leak(),
        operations: Extent::Fixed(0),
        bytes: Extent::Fixed(0),
    });
    let of_the_cpu = &E::descriptions()[0];
    let description = Description {
        work: Vec::from_iter(work).leak(),
        storages: tables::storages(&plan).leak(),
        steps: tables::steps(&plan, &work_of_steps, &program.routines()).leak(),
        lifetimes: "",
        routines: program.source.leak(),
        ..*of_the_cpu
    };
    Plan::__new(E::info(), vec![Description { ..*of_the_cpu }, description].leak(), Backend::Cpu)
}

#[test]
fn the_files_are_what_the_compiler_makes() {
    check::<chain::net::Chain>("chain", &TEXTS);
    check::<softmax::net::Softmax>("softmax", &TEXTS);
    check::<linear::net::BlockForward>("linear", &TEXTS);
    check::<convolution::net::BlockForward>("convolution", &TEXTS);
    check::<recurrence::net::RnnForward>("recurrence", &[&TEXTS[..], &PICTURES[..1]].concat());
    check::<training::net::MlpTrain>("training", &[&TEXTS[..], &PICTURES].concat());
}
