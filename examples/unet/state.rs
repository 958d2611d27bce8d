//! All that a run needs to go on. It is saved as one file, so a kill at any moment leaves a whole checkpoint.

use crate::net::{UNet, UNetTrain};
use std::path::Path;
use tensor_core::prelude::*;
use tensor_core::{Result, checkpoint};

pub struct State {
    pub model: UNet,
    pub opt: AdamW<UNet>,
    /// It holds the random state.
    pub ws: Workspace<UNetTrain>,
    /// The loader's place and the learning rate follow from this.
    pub step: usize,
}

impl State {
    pub fn new(cpu: &Cpu) -> Result<State> {
        let model = UNet::init(cpu, 42)?;
        Ok(State { opt: AdamW::new(&model)?, model, ws: Workspace::new(cpu)?, step: 0 })
    }

    pub fn save(&self, path: &Path) -> Result<()> {
        let State { model, opt, ws, step } = self;
        checkpoint::save(path, &[("model", model), ("opt", opt), ("ws", ws), ("step", step)])
    }

    pub fn restore(&mut self, path: &Path) -> Result<()> {
        let State { model, opt, ws, step } = self;
        checkpoint::restore(path, &mut [("model", model), ("opt", opt), ("ws", ws), ("step", step)])
    }
}
