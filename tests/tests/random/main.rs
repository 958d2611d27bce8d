//! Random programs, really compiled, against the `f64` interpreter.
//!
//! `SEED=1000 COUNT=5000 cargo test -p tensor-tests --test random -- --nocapture` tries more than the fixed set, and `OPT_LEVEL=3`
//! optimises them. A failure is printed, cut down to a small model.

mod autocast;
mod generate;
mod oracle;
mod program;
mod recipe;

use oracle::Slopes;
use program::Program;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::process::Command;
use std::time::Duration;
use tensor_compiler::graph::Stage;
use tensor_compiler::interpret::Tensors;
use tensor_compiler::target::Target;
use tensor_compiler::{Options, compile_with, lower};
use tensor_tests::batch::{Batch, Runner, TARGET, opt_level};
use tensor_tests::{families, graph};

const FIXED_COUNT: u64 = if cfg!(feature = "cuda") { 20 } else { 100 };
const BATCH: usize = 25;
/// Every program has `#[autocast(bf16)]`, which only `autocast.rs` lets round.
const EXACT: &Target = &Target { autocast: None, ..*TARGET };
const VARIANTS: [(&str, Options); 3] = [
    ("whole", Options::FOR_TESTS),
    ("without_reuse", Options { reuses_memory: false, ..Options::FOR_USERS }),
    ("without_fusion", Options { fuses: false, ..Options::FOR_USERS }),
];

#[test]
fn random_programs_match_the_interpreter() {
    if let (Ok(folder), Ok(number)) = (std::env::var("PROGRAM_FOLDER"), std::env::var("PROGRAM_NUMBER")) {
        return check_compiled(Path::new(&folder), &number);
    }
    let setting = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().expect(name));
    let first = setting("SEED", 0);
    let seeds: Vec<u64> = (first..first + setting("COUNT", FIXED_COUNT)).collect();
    let (mut failed, mut slopes) = (Vec::new(), Vec::new());
    for seeds in seeds.chunks(BATCH * std::thread::available_parallelism().unwrap().get()) {
        // New threads each time, since the parser keeps all source that a thread has seen.
        std::thread::scope(|scope| {
            let batches: Vec<_> = seeds.chunks(BATCH).map(|seeds| scope.spawn(|| verdicts(seeds))).collect();
            for verdict in batches.into_iter().flat_map(|batch| batch.join().unwrap()) {
                match verdict {
                    Ok(own) => slopes.push(own),
                    Err(seed) => failed.push(seed),
                }
            }
        });
        println!("up to seed {}: {} failed", seeds[seeds.len() - 1], failed.len());
    }
    assert!(failed.is_empty(), "these seeds fail: {failed:?}");
    let count = |kind: Slopes| slopes.iter().filter(|own| **own == kind).count();
    let (agreeing, unsteady) = (count(Slopes::Agree), count(Slopes::Unsteady));
    println!("{agreeing} programs have the measured slope, and {unsteady} have none that can be measured");
    // A few seeds may be unlucky. Among many, most programs have a loss, and few lie at a kink.
    assert!(agreeing + 2 >= seeds.len() / 3 && unsteady <= 1 + agreeing / 10, "too few gradients were really checked");
}

#[test]
fn programs_that_once_failed_match_the_interpreter() {
    let sources = include_str!("regressions.txt").split("\n// ").skip(1).map(|source| format!("// {source}"));
    let sources: Vec<String> = sources.collect();
    for (source, verdict) in sources.iter().zip(check(&sources)) {
        verdict.unwrap_or_else(|failure| panic!("{source}{failure}"));
    }
}

#[test]
fn strided_depthwise_gradients_are_lowered_for_every_geometry() {
    let windows =
        (1..=5).flat_map(|kernel| (0..=3).flat_map(move |padding| [2, 3].map(|stride| (kernel, padding, stride))));
    for (number, (kernel, padding, stride)) in windows.enumerate() {
        // The other axis goes round a stride of one, a dilation and both.
        let (other_stride, dilation) = [(1, 1), (2, 1), (1, 2), (2, 2), (3, 1)][number % 5];
        let source = format!(
            "mod random {{ pub struct Net {{ w: Param![2, 1, {kernel}, 2] }} impl Net {{
                pub fn run(&self, sizes: Tensor![B <= 2, T <= 3], x: Tensor![B, 2, T + 5, 6]) -> Tensor![B, 2, T + 5, 6] {{
                    let y = conv2d(x, self.w, stride = [{stride}, {other_stride}], padding = [{padding}, 1], dilation = [1, {dilation}], groups = 2);
                    grad(y.square().sum(), x)
                }}
            }} }}"
        );
        let graph = graph(&source, "Net::run");
        let legal = lower(&graph, EXACT, Stage::Legal);
        oracle::trials(&graph).iter().for_each(|trial| trial.check_stage(&legal));
    }
}

#[test]
fn enough_programs_round_under_autocast() {
    let rounds = |seed: &u64| autocast::lowered(&graph(&generate::generate(*seed).source(), "Net::run")).is_some();
    let count = (0..20).filter(rounds).count();
    assert!(count >= 3, "only {count} of the first 20 programs round");
}

#[test]
fn every_documented_operation_has_a_recipe() {
    let manual = include_str!("../../../docs/operations.md");
    let rows = manual.lines().take_while(|line| *line != "## Gradients and state");
    let cells = rows.filter_map(|row| Some(row.strip_prefix("| `")?.split_once("` |")?.0));
    let names = cells.flat_map(|cell| cell.split("`, `")).filter_map(|signature| Some(signature.split_once('(')?.0));
    let has_recipe = |name: &&str| {
        recipe::TEXT.split(|letter: char| !letter.is_alphanumeric() && letter != '_').any(|word| word == *name)
    };
    let missing: Vec<&str> = names.filter(|name| !has_recipe(name)).collect();
    assert_eq!(missing, ["add", "sub", "mul", "div"], "only the operators go by other names");
}

/// A failure is its seed.
fn verdicts(seeds: &[u64]) -> Vec<Result<Slopes, u64>> {
    let programs: Vec<Program> = seeds.iter().map(|&seed| generate::generate(seed)).collect();
    let report = |((&seed, program), verdict): ((&u64, &Program), Result<Slopes, String>)| {
        verdict.map_err(|failure| {
            let (small, failure) = shrink(program.clone(), failure);
            println!("SEED={seed} fails:\n{}{failure}", small.source());
            seed
        })
    };
    seeds.iter().zip(&programs).zip(check(&sources(&programs))).map(report).collect()
}

fn sources(programs: &[Program]) -> Vec<String> {
    programs.iter().map(Program::source).collect()
}

fn shrink(mut program: Program, mut failure: String) -> (Program, String) {
    loop {
        let smaller = program.reductions();
        let failing = |few: &[Program]| {
            few.iter().zip(check(&sources(few))).find_map(|(own, verdict)| Some((own.clone(), verdict.err()?)))
        };
        match smaller.chunks(4).find_map(failing) {
            Some(found) => (program, failure) = found,
            None => return (program, failure),
        }
    }
}

/// Each runs in a process of its own, since a fault may be a crash.
fn check(sources: &[String]) -> Vec<Result<Slopes, String>> {
    let (folder, mut batch) = (tempfile::tempdir().unwrap(), Batch::default());
    for (number, source) in sources.iter().enumerate() {
        let graph = graph(source, "Net::run");
        std::fs::write(folder.path().join(number.to_string()), source).unwrap();
        let add = |(variant, options): (&str, Options)| {
            batch.add(&format!("{variant}{number}"), &compile_with(&graph, EXACT, options))
        };
        // A panic here comes again in that process, and is reported from there.
        let _ = catch_unwind(AssertUnwindSafe(|| VARIANTS.map(add)));
        let _ = catch_unwind(AssertUnwindSafe(|| autocast::add_to(&mut batch, &graph, &number.to_string())));
    }
    match batch.build(folder.path()) {
        Err(errors) if sources.len() == 1 => return vec![Err(errors)],
        Err(_) => return sources.chunks(sources.len() / 2).flat_map(check).collect(),
        Ok(()) => {}
    }
    let verdict = |number: usize| {
        // `tests/arm` runs this program in an emulator.
        let emulator = std::env::var_os("TARGET_EMULATOR");
        let mut words = emulator.into_iter().chain([std::env::current_exe().unwrap().into()]);
        let mut command = Command::new(words.next().unwrap());
        command.args(words);
        command.args(["--exact", "random_programs_match_the_interpreter", "--nocapture"]);
        command.env("PROGRAM_FOLDER", folder.path()).env("PROGRAM_NUMBER", number.to_string());
        command.env("OPT_LEVEL", opt_level());
        // Unoptimised kernels have very large frames.
        let output = command.env("RUST_MIN_STACK", (64 << 20).to_string()).env("RUST_BACKTRACE", "0").output().unwrap();
        let errors = String::from_utf8_lossy(&output.stderr);
        if output.status.success() {
            let said = |slopes: &Slopes| String::from_utf8_lossy(&output.stdout).contains(&format!("\n{slopes:?}\n"));
            [Slopes::Absent, Slopes::Agree, Slopes::Unsteady].into_iter().find(said).ok_or("it did not run".into())
        } else {
            Err(format!("{}: {}", output.status, errors.chars().take(2000).collect::<String>()))
        }
    };
    (0..sources.len()).map(verdict).collect()
}

fn check_compiled(folder: &Path, number: &str) {
    std::thread::spawn(|| {
        std::thread::sleep(Duration::from_secs(600));
        eprintln!("it hangs");
        std::process::exit(1);
    });
    let graph = graph(&std::fs::read_to_string(folder.join(number)).unwrap(), "Net::run");
    let trials = oracle::trials(&graph);
    println!("\n{:?}", trials[1].check_slopes());
    trials[0].check_stage(&lower(&graph, EXACT, Stage::Legal));
    let bits = |found: &Tensors| found.values().flatten().map(|value| value.to_bits()).collect::<Vec<u64>>();
    // The variants change only passes that both back ends share, and the emulator is slow.
    let variants = if cfg!(feature = "cuda") && !graph.node_count().is_multiple_of(8) { 1 } else { VARIANTS.len() };
    for &(variant, options) in &VARIANTS[..variants] {
        let plan = compile_with(&graph, EXACT, options);
        let runner = Runner::load(folder, &format!("{variant}{number}"), &graph, &plan);
        // The variants are for telling faults apart, so they skip the dearest trial.
        let chosen = trials.iter().enumerate().filter(|(position, _)| variant == "whole" || *position != 2);
        for ((position, trial), family) in chosen.flat_map(|trial| families().iter().map(move |family| (trial, family)))
        {
            let on = |device| format!("{variant}, with B and T at {:?}, on {device:?}\n{plan}", trial.dims);
            let (has_failed, found) = runner.run(&family[0], &trial.dims, &trial.given);
            trial.judge(has_failed, &found, &on(&family[0]));
            if let Some(device) = family.get(1 + (position + graph.node_count()) % 2).filter(|_| variant == "whole") {
                let (also_failed, again) = runner.run(device, &trial.dims, &trial.given);
                assert!(
                    also_failed == has_failed && bits(&again) == bits(&found),
                    "one thread gives other bits than {}",
                    on(device)
                );
            }
        }
    }
    autocast::check(folder, number, &graph, &trials);
}
