//! A workload on one device: its weights, inputs and workspace, and how it is called.

use super::compare::Tensors;
use std::ops::DerefMut;
use std::path::PathBuf;
use tensor_core::prelude::*;
use tensor_core::shape::Shape;
use tensor_core::{Entry, Plan, Profile, Result};
use tensor_tests::{random, read_floats};

/// The most calls after one `rewind`. Each cache has room for so many more tokens.
pub const MOST_CALLS: u32 = 16;

pub trait Session {
    /// Makes the first call, and gives what it computed.
    fn first_results(&mut self) -> Result<Tensors>;

    fn call(&mut self) -> Result<()>;

    /// Undoes what would make later calls differ in their work.
    fn rewind(&mut self) -> Result<()> {
        Ok(())
    }

    /// Gives `None` if it has no kernels.
    fn profile(&mut self, calls: u32) -> Result<Option<Profile>>;

    /// So does this.
    fn plan(&self) -> Option<Plan>;
}

/// Where weights and inputs come from: PyTorch's folder, or else fixed seeds.
pub struct Given {
    folder: Option<PathBuf>,
    inputs: Option<Tensors>,
}

impl Given {
    pub fn new(folder: Option<PathBuf>) -> Given {
        Given { inputs: folder.as_ref().map(|folder| read_floats(folder.join("inputs.safetensors"))), folder }
    }

    pub fn expected(&self) -> Option<Tensors> {
        self.folder.as_ref().map(|folder| read_floats(folder.join("expected.safetensors")))
    }

    /// What PyTorch itself computed in bf16.
    pub fn peers_in_bf16(&self) -> Option<Tensors> {
        self.folder.as_ref().map(|folder| read_floats(folder.join("bf16.safetensors")))
    }

    pub fn model<M: Model>(&self, device: &M::Device) -> Result<M> {
        match &self.folder {
            Some(folder) => M::load(device, folder.join("model.safetensors")),
            None => M::init(device, 0),
        }
    }

    pub fn floats(&self, name: &str, length: usize) -> Vec<f32> {
        let seed = name.bytes().map(u64::from).sum();
        self.inputs.as_ref().map_or_else(|| random(seed, length), |inputs| inputs[name].clone())
    }

    /// PyTorch's file has these as floats too.
    pub fn whole_numbers(&self, name: &str, length: usize, limit: u32) -> Vec<u32> {
        let whole = |value: f32| if self.inputs.is_some() { value as u32 } else { (value.abs() * 1e6) as u32 % limit };
        self.floats(name, length).into_iter().map(whole).collect()
    }
}

/// A session with a workspace. `S` is all else that its calls need.
pub struct Calls<E: Entry, D: Device, S> {
    pub ws: Workspace<E, D>,
    pub state: S,
    pub first_results: fn(&mut Workspace<E, D>, &mut S) -> Result<Tensors>,
    pub call: fn(&mut Workspace<E, D>, &mut S) -> Result<()>,
    pub rewind: fn(&mut S) -> Result<()>,
}

impl<E: Entry, D: Device, S> Session for Calls<E, D, S> {
    fn first_results(&mut self) -> Result<Tensors> {
        (self.first_results)(&mut self.ws, &mut self.state)
    }

    fn call(&mut self) -> Result<()> {
        (self.call)(&mut self.ws, &mut self.state)
    }

    fn rewind(&mut self) -> Result<()> {
        (self.rewind)(&mut self.state)
    }

    fn profile(&mut self, calls: u32) -> Result<Option<Profile>> {
        self.ws.start_profile();
        (0..calls).try_for_each(|_| self.call())?;
        Ok(Some(self.ws.stop_profile()))
    }

    fn plan(&self) -> Option<Plan> {
        Some(self.ws.plan())
    }
}

pub struct Download<S: Shape, D: Device> {
    pub source: Tensor<S, f32, D>,
    pub target: Box<dyn DerefMut<Target = [f32]>>,
}

impl<S: Shape, D: Device> Session for Download<S, D> {
    fn first_results(&mut self) -> Result<Tensors> {
        self.call().map(|()| Tensors::from([("output".into(), self.target.to_vec())]))
    }

    fn call(&mut self) -> Result<()> {
        self.source.copy_to(&mut self.target)
    }

    fn profile(&mut self, _: u32) -> Result<Option<Profile>> {
        Ok(None)
    }

    fn plan(&self) -> Option<Plan> {
        None
    }
}

/// The loss, and Adam's first moments. After one step those are a tenth of the gradients.
pub fn step_results<M: Model>(loss: f32, opt: &Adam<M>) -> Result<Tensors> {
    let folder = tempfile::tempdir().expect("there is a folder for temporary files");
    let path = folder.path().join("optimizer");
    opt.save(&path)?;
    let mut results = read_floats(path);
    results.retain(|key, _| key.ends_with(".exp_avg"));
    results.insert("loss".into(), vec![loss]);
    Ok(results)
}

/// A tensor on the device `D`.
macro_rules! input {
    ($device:ident, $given:ident, $name:literal, [$($size:literal),*]) => {
        <Tensor![$($size),*, device = D]>::from_slice($device, &$given.floats($name, 1 $(* $size)*))?
    };
    ($device:ident, $given:ident, $name:literal, [$($size:literal),*] $limit:literal) => {
        <Tensor![$($size),*, dtype = u32, device = D]>::from_slice(
            $device,
            &$given.whole_numbers($name, 1 $(* $size)*, $limit),
        )?
    };
}

/// A `Workload` whose `$calls` give a `Calls` on the device `D`.
macro_rules! workload {
    ($name:literal, $precisions:expr, $entry:ident, |$device:ident, $given:ident| $calls:expr) => {{
        fn open<D: Device>($device: &D, $given: &Given) -> Result<Box<dyn Session>> {
            let mut calls = $calls;
            // Each session then draws the same numbers.
            calls.ws.seed(0);
            Ok(Box::new(calls))
        }
        let compile = |cuda: &Cuda| Workspace::<net::$entry, Cuda>::new(cuda).map(drop);
        Workload { name: $name, is_random: false, precisions: $precisions, compile, on_gpu: open, on_cpu: open }
    }};
}

macro_rules! inference {
    ($name:literal, $precisions:expr, $model:ident, $entry:ident, $x:tt $(below $limit:literal)?) => {
        session::workload!($name, $precisions, $entry, |device, given| session::Calls {
            ws: Workspace::new(device)?,
            state: (given.model::<net::$model<D>>(device)?, session::input!(device, given, "x", $x $($limit)?)),
            first_results: |ws, (model, x)| Ok([("output".into(), model.forward(ws, &*x)?.to_vec()?)].into()),
            call: |ws, (model, x)| model.forward(ws, &*x).map(drop),
            rewind: |_| Ok(()),
        })
    };
}

macro_rules! training {
    (
        $name:literal, $precisions:expr, $model:ident, $entry:ident,
        $x:tt $(below $x_limit:literal)?, $y:tt $(below $y_limit:literal)?
    ) => {
        session::workload!($name, $precisions, $entry, |device, given| {
            let model = given.model::<net::$model<D>>(device)?;
            let x = session::input!(device, given, "x", $x $($x_limit)?);
            let y = session::input!(device, given, "y", $y $($y_limit)?);
            session::Calls {
                ws: Workspace::new(device)?,
                state: (Adam::new(&model)?, model, x, y),
                first_results: |ws, (opt, model, x, y)| session::step_results(model.train(ws, opt, &*x, &*y)?, opt),
                call: |ws, (opt, model, x, y)| model.train(ws, opt, &*x, &*y).map(drop),
                rewind: |_| Ok(()),
            }
        })
    };
}

/// Each call scores one more token after a prompt of `$prompt`.
macro_rules! decoding {
    ($name:literal, $precisions:expr, $model:ident, $entry:ident, $prompt:literal, $vocabulary:literal) => {
        session::workload!($name, $precisions, $entry, |device, given| {
            let (mut model, mut ws) = (given.model::<net::$model<D>>(device)?, Workspace::new(device)?);
            let text = given.whole_numbers("x", $prompt + 1, $vocabulary);
            model.scores(&mut ws, &text[..$prompt])?;
            session::Calls {
                ws,
                state: (model, [text[$prompt]], vec![0.0; $vocabulary]),
                first_results: |ws, (model, token, _)| {
                    Ok([("output".into(), model.scores(ws, &*token)?.to_vec()?)].into())
                },
                call: |ws, (model, token, scores)| model.scores_into(ws, &*token, &mut scores[..]),
                rewind: |(model, ..)| model.truncate($prompt),
            }
        })
    };
}

macro_rules! download {
    ($name:literal, $is_pinned:literal, $length:literal) => {{
        type Buffer = Box<dyn std::ops::DerefMut<Target = [f32]>>;
        fn open<D: Device>(device: &D, given: &Given, target: Buffer) -> Result<Box<dyn Session>> {
            Ok(Box::new(session::Download { source: session::input!(device, given, "x", [$length]), target }))
        }
        Workload {
            name: $name,
            is_random: false,
            precisions: F32,
            compile: |_| Ok(()),
            on_gpu: |cuda, given| match $is_pinned {
                true => open(cuda, given, Box::new(cuda.pinned($length)?)),
                false => open(cuda, given, Box::new(vec![0.0; $length])),
            },
            on_cpu: |cpu, given| open(cpu, given, Box::new(vec![0.0; $length])),
        }
    }};
}

pub(super) use {decoding, download, inference, input, training, workload};
