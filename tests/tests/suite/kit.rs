//! The module `train`.

use crate::failure;
use std::path::Path;
use tensor_core::Result;
use tensor_core::data::{DataLoader, TensorDataset};
use tensor_core::train::{EarlyStopping, Mean, Run, SummaryWriter, epoch};

#[test]
fn an_epoch_weighs_its_batches_and_numbers_its_steps() -> Result<()> {
    let mut loader = DataLoader::builder(TensorDataset::new(vec![1.0f32, 1.0, 4.0], [3])?).batch_size(2).build()?;
    let mut steps = Vec::new();
    for _ in 0..2 {
        let first = |batch: &Vec<f32>, step| {
            steps.push(step);
            Ok(batch[0])
        };
        assert_eq!(epoch("first", &mut loader, first)?, 2.0);
    }
    assert_eq!(steps, [0, 1, 2, 3]);
    let mut mean = Mean::default();
    mean.add(f32::NAN, 0);
    mean.add_sum(1u32, 3);
    assert_eq!(format!("{mean} {mean:.1}"), "0.3333 0.3");
    Ok(())
}

#[test]
fn early_stopping_counts_the_epochs_since_a_real_improvement() {
    let mut stopping = EarlyStopping::minimizing(2).min_delta(0.1);
    let seen = [f64::NAN, 5.0, 4.95, 4.8, f64::NAN, 4.75].map(|loss| (stopping.observe(loss), stopping.should_stop()));
    assert_eq!(seen, [(false, false), (true, false), (false, false), (true, false), (false, false), (false, true)]);
    assert_eq!(stopping.best(), Some(4.8));
}

#[test]
fn an_epoch_does_not_end_without_a_part_that_resuming_needs() -> Result<()> {
    let (folder, mut total) = (tempfile::tempdir().unwrap(), 0usize);
    let mut run = Run::open(&folder, EarlyStopping::maximizing(2), &mut [("total", &mut total)])?;
    assert!(failure(run.end_epoch(&[])).contains("opened with the part `total`"));
    assert!(run.goes_on(1) && !folder.path().join("run.safetensors").exists());
    Ok(())
}

#[test]
fn a_run_resumes_with_its_best_and_its_patience() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let run = |epochs: usize| {
        let mut total = 0usize;
        let mut run = Run::open(&folder, EarlyStopping::maximizing(2), &mut [("total", &mut total)])?;
        while run.goes_on(epochs) {
            total += 1;
            run.keep_best([0.1, 0.3, 0.2, 0.3, 0.9][total - 1], &total)?;
            run.end_epoch(&[("total", &total)])?;
        }
        Result::Ok((total, run.best()))
    };
    assert_eq!([run(3)?, run(5)?, run(5)?], [(3, Some(0.3)), (4, Some(0.3)), (4, Some(0.3))]);
    let best = std::fs::read(folder.path().join("best.safetensors")).unwrap();
    assert!(String::from_utf8_lossy(&best).contains(r#""value":"2""#));
    assert!(failure(Run::open(&folder, EarlyStopping::minimizing(2), &mut [])).contains("improves the other way"));
    assert!(
        failure(Run::open(&folder, EarlyStopping::maximizing(2), &mut [("other", &mut 0u32)]))
            .contains("no part `other`")
    );
    Ok(())
}

/// The expected bytes are those that TensorBoard's own writer makes of the same event.
#[test]
fn a_log_has_tensorboards_records() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    SummaryWriter::new(folder.path().join("a/b"))?.add_scalar("loss", 0.5, 300)?;
    let path = std::fs::read_dir(folder.path().join("a/b")).unwrap().next().unwrap().unwrap().path();
    assert!(path.file_name().unwrap().to_str().unwrap().starts_with("events.out.tfevents."));
    let bytes = std::fs::read(&path).unwrap();
    let record = &bytes[bytes.len() - 43..];
    assert_eq!(record[..13], *b"\x1b\x00\x00\x00\x00\x00\x00\x00\x1a\x0d\x9e\x13\x09");
    // The time and the checksum that covers it are left out.
    assert_eq!(record[21..39], *b"\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04loss\x15\x00\x00\x00\x3f");
    assert!(failure(SummaryWriter::new(Path::new(&path))).contains("cannot write a log in"));
    Ok(())
}
