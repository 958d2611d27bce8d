//! A whole run in one file.

use crate::failure;
use std::fs;
use std::path::Path;
use tensor_core::data::{DataLoader, TensorDataset};
use tensor_core::prelude::*;
use tensor_core::{Result, checkpoint};
use tensor_tests::{Target, device, random};

#[model]
mod net {
    pub struct Net {
        layers: (Linear<3, 17>, BatchNorm1d<17>, Dropout),
        #[transient]
        #[init(ones)]
        scratch: Buffer![1],
    }

    impl Net {
        pub fn accumulate(&mut self, gradients: &mut Gradients<Self>, x: Tensor![B <= 4, 3]) {
            let augmented = if_else(rand([B, 1]) < 0.5, x.flip([1]), x) + rand_like(x);
            gradients.add((self.layers(augmented) - x[[.., ..1]]).square().mean().backward());
        }

        pub fn apply(&mut self, opt: &mut AdamW<Self>, gradients: &mut Gradients<Self>) {
            opt.step(self, gradients);
            gradients.zero();
        }
    }

    pub struct Other {
        layers: (Linear<3, 2>,),
    }
}

struct Run {
    model: net::Net<Target>,
    opt: AdamW<net::Net<Target>>,
    gradients: Gradients<net::Net<Target>>,
    ws: Workspace<net::NetAccumulate, Target>,
    batches: usize,
}

impl Run {
    fn new(target: &Target, seed: u64) -> Result<Run> {
        let (model, mut ws) = (net::Net::init(target, seed)?, Workspace::new(target)?);
        ws.seed(seed);
        Ok(Run { opt: AdamW::new(&model)?, gradients: Gradients::new(&model)?, model, ws, batches: 0 })
    }

    fn with_groups(mut self) -> Result<Run> {
        self.opt.betas = (0.8, 0.9);
        self.opt.group("layers.0.*")?.lr_scale = 0.3;
        self.opt.group("*.bias")?.weight_decay = Some(0.0);
        Ok(self)
    }

    /// An epoch has three batches, and a step takes two.
    fn train_until(&mut self, target: &Target, end: usize, workers: usize) -> Result<()> {
        let dataset = TensorDataset::new(random(0, 11 * 3), [11, 3])?;
        let mut loader =
            DataLoader::builder(dataset).batch_size(4).shuffle(true).seed(5).num_workers(workers).build()?;
        let (per_epoch, mut applying) = (loader.len(), Workspace::new(target)?);
        while self.batches < end {
            let mut epoch = loader.epoch(self.batches / per_epoch).skip(self.batches % per_epoch);
            while self.batches < end
                && let Some(x) = epoch.next_batch()?
            {
                self.model.accumulate(&mut self.ws, &mut self.gradients, x)?;
                self.batches += 1;
                if self.batches.is_multiple_of(2) {
                    self.opt.lr = 0.05 * schedule::cosine(self.batches, 10, 0.1);
                    self.model.apply(&mut applying, &mut self.opt, &mut self.gradients)?;
                }
            }
        }
        Ok(())
    }

    /// Gives the file's bytes.
    fn save(&self, path: &Path) -> Result<Vec<u8>> {
        let Run { model, opt, gradients, ws, batches } = self;
        checkpoint::save(
            path,
            &[("model", model), ("opt", opt), ("sum", gradients), ("ws", ws), ("batches", batches)],
        )?;
        Ok(fs::read(path).unwrap())
    }

    fn restore(&mut self, path: &Path) -> Result<()> {
        let Run { model, opt, gradients, ws, batches } = self;
        checkpoint::restore(
            path,
            &mut [("ws", ws), ("opt", opt), ("sum", gradients), ("batches", batches), ("model", model)],
        )
    }
}

#[test]
fn a_run_stopped_after_any_batch_resumes_to_the_same_bits() -> Result<()> {
    let (target, file) = (device(), tempfile::NamedTempFile::new().unwrap());
    let mut unbroken = Run::new(&target, 1)?.with_groups()?;
    unbroken.train_until(&target, 8, 0)?;
    let expected = unbroken.save(file.path())?;
    for stop in 0..8 {
        let mut stopped = Run::new(&target, 1)?.with_groups()?;
        stopped.train_until(&target, stop, 2)?;
        assert!(stopped.save(file.path())? != expected);

        let mut resumed = Run::new(&target, 2)?;
        resumed.opt.group("*")?.maximize = Some(true);
        resumed.restore(file.path())?;
        resumed.train_until(&target, 8, 1)?;
        assert!(resumed.save(file.path())? == expected, "after {stop} batches");
    }
    Ok(())
}

#[test]
fn a_failed_restore_changes_no_part() -> Result<()> {
    let (target, folder) = (device(), tempfile::tempdir().unwrap());
    let (path, mut saved) = (folder.path().join("run"), Run::new(&target, 1)?.with_groups()?);
    saved.train_until(&target, 3, 0)?;
    let mut bytes = saved.save(&path)?;
    // The only I64 comes first, and belongs to the part that is restored last.
    let data = 8 + u64::from_le_bytes(*bytes.first_chunk().unwrap()) as usize;
    bytes[data..][..8].fill(0xff);
    fs::write(&path, bytes).unwrap();

    let mut run = Run::new(&target, 2)?;
    let before = run.save(&folder.path().join("own"))?;
    assert!(failure(run.restore(&path)).ends_with("`model.layers.1.num_batches_tracked` holds -1, which is not a u32"));
    assert!(run.save(&folder.path().join("own"))? == before);
    Ok(())
}

#[test]
fn some_parts_can_be_restored_alone_and_on_another_device() -> Result<()> {
    let (model, file) = (net::Net::init(&device(), 1)?, tempfile::NamedTempFile::new().unwrap());
    let note = String::from("\"quoted\"\nand é");
    checkpoint::save(
        &file,
        &[("m", &model), ("model", &model), ("best", &(0.1f64 + 0.2)), ("note", &note), ("n", &1u32)],
    )?;

    let (mut copy, mut best, mut text) = (net::Net::init(&Cpu::with_threads(1), 2)?, 0f64, String::new());
    copy.set("scratch", &[5.0])?;
    checkpoint::restore(&file, &mut [("m", &mut copy), ("best", &mut best), ("note", &mut text)])?;
    assert_eq!((copy.get("layers.0.weight")?, best, text), (model.get("layers.0.weight")?, 0.1 + 0.2, note));
    assert_eq!(copy.get("scratch")?, [1.0]);
    Ok(())
}

#[test]
fn each_mistake_is_named() -> Result<()> {
    let (target, folder) = (device(), tempfile::tempdir().unwrap());
    let (path, mut run) = (folder.path().join("run"), Run::new(&target, 0)?);
    checkpoint::save(&path, &[("model", &run.model), ("opt", &run.opt), ("loss", &0.5f32)])?;
    let mut errors = vec![
        failure(checkpoint::save(&path, &[("a.b", &1u32)])),
        failure(checkpoint::save(&path, &[("a", &1u32), ("a", &2u32)])),
        failure(run.model.save(path.with_extension("json"))),
        failure(checkpoint::restore(&path, &mut [("optimizer", &mut run.opt)])),
        failure(checkpoint::restore(&path, &mut [("model", &mut run.opt)])),
        failure(checkpoint::restore(&path, &mut [("opt", &mut Adam::new(&run.model)?)])),
        failure(checkpoint::restore(&path, &mut [("loss", &mut run.batches)])),
        failure(checkpoint::restore(&path, &mut [("model", &mut net::Other::init(&target, 0)?)])),
        failure(net::Net::load(&target, &path)),
        failure(AdamW::load(&run.model, &path)),
    ];
    run.model.save(&path)?;
    errors.push(failure(run.restore(&path)));
    insta::assert_snapshot!(errors.join("\n").replace(path.to_str().unwrap(), "FILE"));
    Ok(())
}
