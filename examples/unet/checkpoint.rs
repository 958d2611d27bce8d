//! Saves a run so that an interruption at any moment leaves a whole checkpoint.
//!
//! Each checkpoint is a folder `step-N`, and the file `latest` names the newest one that is complete.

use crate::net::UNet;
use anyhow::{Context, Result};
use std::fs;
use std::path::Path;
use tensor_core::prelude::*;

/// All that a run needs to go on. The loader's place follows from `step`.
pub struct State {
    pub model: UNet,
    pub opt: AdamW<UNet>,
    pub step: usize,
}

impl State {
    pub fn new(cpu: &Cpu) -> Result<State> {
        let model = UNet::init(cpu, 42)?;
        Ok(State { opt: AdamW::new(&model)?, model, step: 0 })
    }

    pub fn load(cpu: &Cpu, out: &Path) -> Result<State> {
        let step = latest(out).with_context(|| format!("there is no checkpoint to resume in {}", out.display()))?;
        let folder = out.join(format!("step-{step}"));
        let model = UNet::load(cpu, folder.join("model.safetensors"))?;
        Ok(State { opt: AdamW::load(&model, folder.join("optimizer.safetensors"))?, model, step })
    }

    /// Replaces the checkpoint in `out`.
    pub fn save(&self, out: &Path) -> Result<()> {
        let (folder, earlier) = (out.join(format!("step-{}", self.step)), latest(out).ok());
        fs::create_dir_all(&folder)?;
        self.model.save(folder.join("model.safetensors"))?;
        self.opt.save(folder.join("optimizer.safetensors"))?;
        fs::write(out.join("latest.new"), self.step.to_string())?;
        fs::rename(out.join("latest.new"), out.join("latest"))?;
        let stale = earlier.filter(|&step| step != self.step).map(|step| out.join(format!("step-{step}")));
        Ok(stale.filter(|folder| folder.exists()).map_or(Ok(()), fs::remove_dir_all)?)
    }
}

fn latest(out: &Path) -> Result<usize> {
    Ok(fs::read_to_string(out.join("latest"))?.trim().parse()?)
}
