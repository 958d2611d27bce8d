//! All that a run needs to go on. It is saved as one file, so a kill at any moment leaves a whole checkpoint.

use crate::net::{UNet, UNetBackward};
use std::path::Path;
use tensor_core::Result;
use tensor_core::checkpoint::{self, Part};
use tensor_core::prelude::*;

pub struct State {
    pub model: UNet,
    pub opt: AdamW<UNet>,
    /// It holds the random state.
    pub ws: Workspace<UNetBackward>,
    pub step: usize,
    /// The images that all ranks have trained on. The loader's place and the learning rate follow from this, so
    /// another number of ranks can go on.
    pub seen: usize,
}

impl State {
    pub fn new(cpu: &Cpu) -> Result<State> {
        let model = UNet::init(cpu, 42)?;
        Ok(State { opt: AdamW::new(&model)?, model, ws: Workspace::new(cpu)?, step: 0, seen: 0 })
    }

    pub fn parts(&mut self) -> [(&str, &mut dyn Part); 5] {
        let State { model, opt, ws, step, seen } = self;
        [("model", model), ("opt", opt), ("ws", ws), ("step", step), ("seen", seen)]
    }

    pub fn save(&mut self, path: &Path) -> Result<()> {
        checkpoint::save(path, &self.parts().map(|(name, part)| (name, &*part)))
    }
}
