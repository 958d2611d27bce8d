//! Checks and times one workload on a GPU, and prints lines of JSON. `tests/cuda/gpu` runs it beside PyTorch.
//!
//! - `gpu list` names the workloads, and `gpu device` the GPU, its compiler and the libraries that were loaded.
//! - `gpu compile NAME` fills the kernel cache.
//! - `gpu check NAME [FOLDER]` runs it twice. The results must have equal bits, and match those that
//!   `driver/gpu_peers.py` left in the folder. Without a folder they must match the CPU back end's.
//! - `gpu time NAME [FOLDER]` checks it, and then times it and each of its kernels.
//! - `gpu count NAME PRECISION FILE` lists its kernels, creates the file, and makes one call for the emulator to count.
//! - `gpu sweep` times matmuls with every tile, and fits the cost model. `gpu small-sweep` is for the emulator.

mod sweep;
mod workloads;

use serde_json::json;
use std::path::PathBuf;
use std::process::exit;
use std::time::{Duration, Instant};
use tensor_core::Result;
use tensor_core::prelude::*;
use workloads::compare::{assert_equal_bits, greatest_error, sampled};
use workloads::session::{Given, MOST_CALLS, Session};
use workloads::{Precision, Workload};

/// Sampling stops after this long, or after so many samples.
const SAMPLING_TIME: Duration = Duration::from_millis(300);
const MOST_SAMPLES: usize = 200;
/// A sample has enough calls to take about this long, so that its one wait does not count.
const SAMPLE_TIME: Duration = Duration::from_millis(5);

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match Vec::from_iter(arguments.iter().map(String::as_str))[..] {
        ["list"] => {
            for rows in workloads::all().chunk_by(|row, next| row.name == next.name) {
                let precisions =
                    Vec::from_iter(rows.iter().flat_map(|row| row.precisions).map(|precision| precision.name()));
                println!("{}", json!({"workload": rows[0].name, "precisions": precisions}));
            }
        }
        ["device"] => describe(&Cuda::new(0)?),
        ["compile", "sweep"] => sweep::compile(&Cuda::new(0)?, &sweep::cases::FULL)?,
        ["sweep"] => sweep::run(&Cuda::new(0)?, &sweep::cases::FULL)?,
        ["small-sweep"] => {
            sweep::rehearse(&sweep::cases::FULL)?;
            sweep::run(&Cuda::new(0)?, &sweep::cases::SMALL)?;
        }
        ["compile", name] => {
            let cuda = Cuda::new(0)?;
            for row in rows_of(name) {
                row.precisions.iter().try_for_each(|precision| (row.compile)(&precision.on(&cuda)))?;
            }
        }
        [action @ ("check" | "time"), name, ref folder @ ..] if folder.len() < 2 => {
            let given = Given::new(folder.first().map(PathBuf::from));
            rows_of(name).iter().try_for_each(|row| run(row, &given, action == "time"))?;
        }
        ["count", name, precision, file] => {
            let rows = rows_of(name);
            let mut runs = rows.iter().flat_map(|row| row.precisions.iter().map(move |&known| (row, known)));
            let (row, precision) = runs.find(|(_, known)| known.name() == precision).unwrap_or_else(|| usage());
            count(row, precision, file)?;
        }
        _ => usage(),
    }
    Ok(())
}

fn rows_of(name: &str) -> Vec<Workload> {
    let rows = Vec::from_iter(workloads::all().into_iter().filter(|row| row.name == name));
    if rows.is_empty() { usage() } else { rows }
}

fn usage() -> ! {
    eprintln!("usage: gpu list | device | compile WORKLOAD | check WORKLOAD [FOLDER] | time WORKLOAD [FOLDER]");
    eprintln!("       gpu count WORKLOAD PRECISION FILE | compile sweep | sweep | small-sweep");
    exit(2)
}

fn describe(cuda: &Cuda) {
    let maps = std::fs::read_to_string("/proc/self/maps").unwrap_or_default();
    let paths = maps.lines().filter_map(|line| line.split_whitespace().nth(5));
    let mut libraries: Vec<&str> = paths.filter(|path| path.contains("libcuda") || path.contains("libnvrtc")).collect();
    libraries.dedup();
    println!("{}", json!({"device": format!("{cuda:?}"), "libraries": libraries}));
}

fn run(workload: &Workload, given: &Given, is_timed: bool) -> Result<()> {
    let (reference, expected) = match given.expected().filter(|_| !workload.is_random) {
        Some(expected) => ("PyTorch", expected),
        None => ("the CPU", sampled(&(workload.on_cpu)(&Cpu::new(), given)?.first_results()?)),
    };
    let cuda = Cuda::new(0)?;
    for &precision in workload.precisions {
        let device = precision.on(&cuda);
        let first = (workload.on_gpu)(&device, given)?.first_results()?;
        let mut session = (workload.on_gpu)(&device, given)?;
        assert_equal_bits(&first, &session.first_results()?);
        let has_peers = matches!(precision, Precision::Bf16) && !workload.is_random;
        let peers = has_peers.then(|| given.peers_in_bf16()).flatten();
        let error = greatest_error(&sampled(&first), &expected, precision, peers.as_ref());
        let (name, precision_name) = (workload.name, precision.name());
        println!("{}", json!({"workload": name, "precision": precision_name, "reference": reference, "error": error}));
        if is_timed {
            time(&device, &mut *session, name, precision)?;
        }
    }
    Ok(())
}

fn count(workload: &Workload, precision: Precision, file: &str) -> Result<()> {
    let device = precision.on(&Cuda::new(0)?);
    let mut session = (workload.on_gpu)(&device, &Given::new(None))?;
    for kernel in session.plan().iter().flat_map(|plan| plan.kernels()) {
        println!("{}", json!({"kind": kernel.kind, "lines": kernel.lines, "source": kernel.cuda()}));
    }
    // The emulator counts the launches that run once the file exists.
    device.synchronize()?;
    std::fs::write(file, "").expect("the file for the counts can be written");
    session.call()?;
    device.synchronize()
}

fn time(device: &Cuda, session: &mut dyn Session, workload: &str, precision: Precision) -> Result<()> {
    let mut sample = |calls: u32| -> Result<Duration> {
        session.rewind()?;
        device.synchronize()?;
        let start = Instant::now();
        (0..calls).try_for_each(|_| session.call())?;
        device.synchronize().map(|()| start.elapsed() / calls)
    };
    let calls = (SAMPLE_TIME.div_duration_f64(sample(1)?) as u32).clamp(1, MOST_CALLS);
    let (start, mut samples) = (Instant::now(), Vec::new());
    // A small workload's time means nothing, so one sample will do.
    let most_samples = if workload.starts_with("small-") { 1 } else { MOST_SAMPLES };
    while samples.is_empty() || (start.elapsed() < SAMPLING_TIME && samples.len() < most_samples) {
        samples.push(sample(calls)?);
    }
    samples.sort();
    let (precision, ms) = (precision.name(), samples[samples.len() / 2].as_secs_f64() * 1e3);
    println!("{}", json!({"workload": workload, "precision": precision, "runner": "ours", "ms": ms}));

    session.rewind()?;
    for kernel in session.profile(calls)?.iter().flat_map(|profile| profile.kernels()) {
        let each = |total: f64| total / f64::from(calls);
        let line = json!({
            "workload": workload,
            "precision": precision,
            "kernel": kernel.kind,
            "lines": kernel.lines,
            "count": kernel.count,
            "ms": each(kernel.time.as_secs_f64() * 1e3),
            "operations": each(kernel.operations as f64),
            "bytes": each(kernel.bytes as f64),
        });
        println!("{line}");
    }
    Ok(())
}
