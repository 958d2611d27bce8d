//! The digit classifier for `index.html`. The page writes into a `Session`'s arrays, which lie in the module's memory.

use sketch::{BATCH, IMAGE, Sketch, SketchClassify, SketchTrain};
use tensor_core::Result;
use tensor_core::prelude::*;

pub struct Session {
    model: Sketch,
    opt: Adam<Sketch>,
    classifying: Workspace<SketchClassify>,
    training: Workspace<SketchTrain>,
    images: [u8; BATCH * 64],
    labels: [u32; BATCH],
}

fn session(is_trained: bool) -> Result<Session> {
    let cpu = Cpu::new();
    // The image is read-only, and training needs a copy.
    let mut model = Sketch::from_image(&cpu, IMAGE)?.try_clone()?;
    if !is_trained {
        model.forget(&mut Workspace::new(&cpu)?)?;
    }
    let (opt, classifying, training) = (Adam::new(&model)?, Workspace::new(&cpu)?, Workspace::new(&cpu)?);
    Ok(Session { model, opt, classifying, training, images: [0; BATCH * 64], labels: [0; BATCH] })
}

/// Gives null if there is no memory.
#[unsafe(no_mangle)]
pub extern "C" fn open(is_trained: bool) -> Option<Box<Session>> {
    session(is_trained).ok().map(Box::new)
}

#[unsafe(no_mangle)]
pub extern "C" fn close(session: Option<Box<Session>>) {
    drop(session);
}

#[unsafe(no_mangle)]
pub extern "C" fn batch_size() -> usize {
    BATCH
}

#[unsafe(no_mangle)]
pub extern "C" fn images(session: &mut Session) -> *mut u8 {
    session.images.as_mut_ptr()
}

#[unsafe(no_mangle)]
pub extern "C" fn labels(session: &mut Session) -> *mut u32 {
    session.labels.as_mut_ptr()
}

/// Gives the ten probabilities of the first image, which last until the next call.
#[unsafe(no_mangle)]
pub extern "C" fn classify(session: &mut Session) -> *const f32 {
    let result = session.model.classify(&mut session.classifying, &session.images[..64]);
    result.map_or(std::ptr::null(), |(_, probabilities)| probabilities.as_slice().as_ptr())
}

/// Takes a step on all the images, and gives the loss. That is NaN if a label is no digit.
#[unsafe(no_mangle)]
pub extern "C" fn train(session: &mut Session, rate: f32) -> f32 {
    let Session { model, opt, training, images, labels, .. } = session;
    opt.lr = rate;
    model.train(training, opt, &*images, &*labels).unwrap_or(f32::NAN)
}
