//! Teaches DistilBERT the labels of your own texts, by training low-rank adapters and a head. Only those are saved.

mod model;
mod table;
#[cfg(test)]
mod tests;

use anyhow::{Error, Result, ensure};
use clap::Parser;
use model::net::{BATCH, LENGTH, MAX_CLASSES, Tuned};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use tensor_core::data::{DataLoader, Padded, SequenceDataset, StackDataset, TensorDataset, random_split};
use tensor_core::prelude::*;
use tensor_core::train::{EarlyStopping, Parts, Run, epoch};
use tensor_examples::hub::Repository;
use tokenizers::{Tokenizer, TruncationParams};

const DISTILBERT: Repository = Repository {
    owner: "distilbert",
    name: "distilbert-base-uncased",
    revision: "12040accade4e8a0f71eabdb258fecc2e7e948be",
};

/// Texts as tokens, and their labels.
type Loader = DataLoader<(Padded<u32>, Vec<u32>)>;

/// Trains on four fifths of a table's rows, and prints the accuracy on the rest. Started again, it resumes.
#[derive(Parser)]
#[command(name = "lora")]
struct Options {
    #[command(flatten)]
    table: table::Options,
    /// The most passes over the texts
    #[arg(long, default_value = "3")]
    epochs: NonZero<usize>,
    /// The greatest learning rate
    #[arg(long, default_value = "1e-3")]
    lr: f32,
    /// The folder for the adapters, the checkpoint and the log [default: target/lora/ and the table's name]
    #[arg(long, value_name = "FOLDER")]
    out: Option<PathBuf>,
    /// A text to label with the best adapters. It may be given several times
    #[arg(long, value_name = "TEXT")]
    predict: Vec<String>,
    /// A folder with the model.safetensors and tokenizer.json of distilbert/distilbert-base-uncased (by default they
    /// are downloaded, once)
    #[arg(long, value_name = "FOLDER", env = "DISTILBERT_WEIGHTS")]
    weights: Option<PathBuf>,
}

fn main() -> Result<()> {
    let options = Options::parse();
    for (text, class) in options.predict.iter().zip(run(&options)?) {
        println!("{class:?}: {text}");
    }
    Ok(())
}

/// Gives the class of each text to predict.
fn run(options: &Options) -> Result<Vec<String>> {
    let (table, path) = (options.table.read()?, &options.table.csv);
    let (count, classes) = (table.texts.len(), table.classes.len());
    ensure!(count >= 5, "{} has {count} rows, but holding a fifth out takes 5", path.display());
    ensure!(
        (2..=MAX_CLASSES).contains(&classes),
        "{} has {classes} labels, but needs 2 to {MAX_CLASSES}",
        path.display()
    );
    let mut tokenizer = DISTILBERT.tokenizer(options.weights.as_deref())?;
    let cut = TruncationParams { max_length: LENGTH, ..TruncationParams::default() };
    tokenizer.with_padding(None).with_truncation(Some(cut)).map_err(Error::from_boxed)?;
    let texts = tokenized(&tokenizer, &table.texts)?;
    let lengths = texts.lengths();
    let rows = StackDataset::new(texts, TensorDataset::new(table.labels, [count])?)?;
    let loaders = random_split(rows, [0.8, 0.2], 42)?.map(|part| {
        let lengths = Vec::from_iter(part.indices().iter().map(|&index| lengths[index]));
        DataLoader::builder(part).batch_size(BATCH).shuffle(true).group_by_length(lengths).build()
    });

    let cpu = Cpu::new();
    let mut model = pretrained(&cpu, &DISTILBERT.file(options.weights.as_deref(), "model.safetensors")?)?;
    model.set("classes", &[classes as f32])?;
    let out = options.out.clone().unwrap_or(Path::new("target/lora").join(path.file_stem().unwrap_or_default()));
    let ([training, held_out], names) = (loaders, format!("{:?}", table.classes));
    println!("Training on four fifths of {count} texts, with the labels {names}");
    let run = train(&cpu, &mut model, [training?, held_out?], names, (options, &out))?;
    println!("Best accuracy on held-out texts: {:.1}%", 100.0 * run.best().unwrap_or(f64::NAN));
    println!("The adapters and the head are in {}", run.best_path().display());

    model.trained().load(run.best_path())?;
    let mut texts = DataLoader::builder(tokenized(&tokenizer, &options.predict)?).batch_size(BATCH).build()?;
    let (mut ws, mut found) = (Workspace::new(&cpu)?, Vec::new());
    while let Some(ids) = texts.next_batch()? {
        let labels = model.classify(&mut ws, ids.view()?, ids.mask())?;
        found.extend(labels.as_slice().iter().map(|&label| table.classes[label as usize].clone()));
    }
    Ok(found)
}

fn tokenized(tokenizer: &Tokenizer, texts: &[String]) -> Result<SequenceDataset<u32>> {
    let encodings =
        tokenizer.encode_batch_fast(texts.iter().map(String::as_str).collect(), true).map_err(Error::from_boxed)?;
    let cut = encodings.iter().filter(|encoding| encoding.len() == LENGTH).count();
    if cut > 0 {
        println!("Only the first {LENGTH} tokens count, and {cut} texts have as many or more");
    }
    Ok(SequenceDataset::new(encodings.iter().map(|encoding| encoding.get_ids())))
}

fn pretrained(cpu: &Cpu, weights: &Path) -> Result<Tuned> {
    let mut model = Tuned::init(cpu, 42)?;
    model.load_matching(weights, "")?;
    let new = model.trained().keys();
    let missing: Vec<_> = model.unfilled_keys().into_iter().filter(|key| !new.contains(key)).collect();
    ensure!(missing.is_empty(), "{} is not a whole DistilBERT: it lacks {missing:?}", weights.display());
    Ok(model)
}

/// The checkpoint keeps the `classes`, so that a run with others does not go on from it.
fn train(
    cpu: &Cpu,
    model: &mut Tuned,
    [mut loader, mut held_out]: [Loader; 2],
    classes: String,
    (options, out): (&Options, &Path),
) -> Result<Run> {
    let (mut opt, mut ws, mut scoring) = (AdamW::new(model)?, Workspace::new(cpu)?, Workspace::new(cpu)?);
    opt.group_by_rank("*", 0..=1)?.weight_decay = Some(0.0);
    let (steps, mut known) = (options.epochs.get().saturating_mul(loader.len()), classes.clone());
    let parts: Parts = &mut [
        ("adapters", &mut model.trained()),
        ("opt", &mut opt),
        ("ws", &mut ws),
        ("data", &mut loader),
        ("classes", &mut known),
    ];
    let mut run = Run::open(out, EarlyStopping::maximizing(2), parts)?;
    ensure!(known == classes, "{} has a run with the labels {known}; choose another `--out`", out.display());
    while run.goes_on(options.epochs.get()) {
        let loss = epoch("loss", &mut loader, |(ids, labels), step| {
            opt.lr = options.lr * schedule::cosine_with_warm_up(step, steps / 10, steps);
            model.train(&mut ws, &mut opt, ids.view()?, ids.mask(), labels)
        })?;
        let accuracy = epoch("accuracy", &mut held_out, |(ids, labels), _| {
            let found = model.classify(&mut scoring, ids.view()?, ids.mask())?;
            Ok(found.as_slice().iter().zip(labels).filter(|(one, other)| one == other).count() as f32
                / labels.len() as f32)
        })?;
        run.report(&[("loss", loss), ("accuracy", accuracy)])?;
        let adapters = model.trained();
        run.keep_best(accuracy, &adapters)?;
        run.end_epoch(&[
            ("adapters", &adapters),
            ("opt", &opt),
            ("ws", &ws),
            ("data", &loader),
            ("classes", &classes),
        ])?;
    }
    Ok(run)
}
