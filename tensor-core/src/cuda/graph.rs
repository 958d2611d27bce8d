//! Turns a program's launches into the nodes of a graph, or queues them one by one.

use super::driver::{Handle, KernelNodeParams, call};
use super::gpu::{Module, Queue};
use crate::error::Result;
use std::ffi::c_void;
use std::ptr::null_mut;
use tensor_abi::cuda::THREADS;
use tensor_kernels::cuda::{Iteration, Launch, Place, Program};

/// Two wide phases that would need more edges than this meet in an empty node instead.
const MOST_EDGES: usize = 16;

/// A program's kernels, for one workspace. Its owner unloads the module.
pub(super) struct Kernels {
    pub program: &'static Program,
    pub module: Module,
    /// The address of the workspace's frame.
    frame: u64,
    /// Room for any launch's parameter.
    places: Vec<Place>,
}

impl Kernels {
    pub fn new(program: &'static Program, frame: u64) -> Kernels {
        let most_places = program.launches.iter().map(|launch| launch.places.len()).max().unwrap_or(0);
        Kernels {
            program,
            module: Module::default(),
            frame,
            places: Vec::with_capacity(most_places + program.loops.len()),
        }
    }

    /// Queues each kernel of a call whose loops have these `lengths`, and calls `after` with it.
    ///
    /// # Safety
    /// The module is loaded, and the frame describes a call by the time that the kernels run.
    pub unsafe fn launch(
        &mut self,
        queue: &Queue,
        lengths: &[usize],
        mut after: impl FnMut(&Launch) -> Result<()>,
    ) -> Result<()> {
        self.program.for_each_phase(lengths, |phase, iteration| {
            phase.iter().try_for_each(|launch| {
                let function = self.module.functions[launch.kernel];
                unsafe { queue.launch(function, launch.blocks, &mut self.parameters(launch, iteration)) }?;
                after(launch)
            })
        })
    }

    /// An executable graph of the same kernels, which forks and joins at each phase. The caller destroys it.
    ///
    /// # Safety
    /// The module is loaded, and its context is current.
    pub unsafe fn instantiate(&mut self, lengths: &[usize]) -> Result<Handle> {
        let (mut graph, mut executable) = (null_mut(), null_mut());
        unsafe {
            call!(cuGraphCreate(&mut graph, 0))?;
            let built = self.add_nodes(graph, lengths);
            let instantiated = built.and_then(|()| call!(cuGraphInstantiateWithFlags(&mut executable, graph, 0)));
            let _ = call!(cuGraphDestroy(graph));
            instantiated.map(|()| executable)
        }
    }

    /// # Safety
    /// As for `instantiate`, and `graph` is live.
    unsafe fn add_nodes(&mut self, graph: Handle, lengths: &[usize]) -> Result<()> {
        let mut previous: Vec<Handle> = Vec::new();
        self.program.for_each_phase(lengths, |phase, iteration| {
            if previous.len().min(phase.len()) > 1 && previous.len() * phase.len() > MOST_EDGES {
                let mut join = null_mut();
                unsafe { call!(cuGraphAddEmptyNode(&mut join, graph, previous.as_ptr(), previous.len())) }?;
                previous = vec![join];
            }
            let dependencies = if previous.is_empty() { std::ptr::null() } else { previous.as_ptr() };
            let add = |launch: &Launch| {
                let (mut node, func) = (null_mut(), self.module.functions[launch.kernel]);
                let mut parameters = self.parameters(launch, iteration);
                let description = KernelNodeParams {
                    func,
                    grid_dim_x: launch.blocks,
                    grid_dim_y: 1,
                    grid_dim_z: 1,
                    block_dim_x: THREADS as u32,
                    block_dim_y: 1,
                    block_dim_z: 1,
                    shared_mem_bytes: 0,
                    kernel_params: parameters.as_mut_ptr(),
                    extra: null_mut(),
                };
                // The driver copies the parameters' values before it returns.
                unsafe { call!(cuGraphAddKernelNode(&mut node, graph, dependencies, previous.len(), &description)) }
                    .map(|()| node)
            };
            previous = phase.iter().map(add).collect::<Result<_>>()?;
            Ok(())
        })
    }

    /// The pointers are valid until `self` is next used.
    fn parameters(&mut self, launch: &Launch, iteration: Option<&Iteration>) -> [*mut c_void; 2] {
        let iterations = std::iter::successors(iteration, |iteration| iteration.outer);
        self.places.clear();
        self.places.extend(launch.places);
        self.places.extend(iterations.map(|iteration| Place { offset: iteration.number as u64, ..Place::default() }));
        self.places[launch.places.len()..].reverse();
        [(&raw mut self.frame).cast(), self.places.as_mut_ptr().cast()]
    }
}
