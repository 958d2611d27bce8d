//! Mangles the repository's own models. Whatever results, the macro must give Rust, and not blame itself.
//!
//! `COUNT` mutants are tried, each made from one number, starting at `SEED`.

mod corpus;
mod mutate;

use crate::{HANGS, as_a_macro, errors, expand};
use corpus::Corpus;

const QUICK_COUNT: u64 = 400;

enum Outcome {
    Unparsed,
    Refused,
    Compiled,
}

fn outcome(source: &str) -> Result<Outcome, String> {
    // rustc stops these before the macro sees them.
    if syn::parse_str::<syn::ItemMod>(source).is_err() {
        return Ok(Outcome::Unparsed);
    }
    let errors = errors(&expand(source)).map_err(|error| format!("the expansion is not Rust: {error}"))?;
    match errors.iter().find(|message| message.contains("a bug in tensor-core")) {
        Some(bug) => Err(bug.clone()),
        None if errors.is_empty() => Ok(Outcome::Compiled),
        None => Ok(Outcome::Refused),
    }
}

#[test]
fn no_mutant_makes_the_macro_panic_or_hang() {
    let setting = |name, default| std::env::var(name).map_or(default, |text| text.parse().expect("it is a number"));
    let (first, count, corpus) = (setting("SEED", 0), setting("COUNT", QUICK_COUNT), Corpus::read());
    let (mut unparsed, mut refused, mut compiled, mut failed) = (0, 0, 0, Vec::new());
    for seed in first..first + count {
        let mut random = fastrand::Rng::with_seed(seed);
        loop {
            let source = mutate::mutant(&corpus, &mut random);
            let copy = source.clone();
            match as_a_macro(move || outcome(&copy)).unwrap_or_else(|failure| Err(failure.into())) {
                Ok(Outcome::Unparsed) => {
                    unparsed += 1;
                    continue;
                }
                Ok(Outcome::Refused) => refused += 1,
                Ok(Outcome::Compiled) => compiled += 1,
                Err(failure) => {
                    eprintln!("SEED={seed}: {failure}\n{source}\n");
                    assert_ne!(failure, HANGS, "its thread cannot be stopped");
                    failed.push(seed);
                }
            }
            break;
        }
    }
    println!("{compiled} compiled and {refused} were refused; {unparsed} others did not parse");
    assert_eq!(failed, [0; 0], "these seeds fail");
    assert!(count < QUICK_COUNT || compiled > count / 10, "only {compiled} mutants reach the compiler");
}
