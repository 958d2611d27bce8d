//! The passes from one graph to another, by the stage that they lead to.

mod autocast;
mod convolution;
mod in_place;
mod kept;
mod layout;
mod legalize;
mod loops;
mod quantized;
mod rematerialize;
mod simplify;
mod specialize;
mod split;

pub(crate) use legalize::make_writes_storable;

use crate::graph::{Graph, Op, Scan};
use crate::routines::fuse_attention;
use crate::target::Target;
use std::rc::Rc;

pub(crate) fn simplified(traced: &Graph, target: &Target) -> Graph {
    let pass = |graph: &Graph| {
        let simple = simplify::simplify(&specialize::specialize(graph, target));
        rematerialize::rematerialize(fuse_attention(&simple).map_or(simple, |fused| simplify::simplify(&fused)))
    };
    with_bodies(pass(quantized::split_weights(traced).as_ref().unwrap_or(traced)), &|body| pass(&body))
}

pub(crate) fn laid_out(graph: Graph, target: &Target) -> Graph {
    let pass = |graph: Graph| quantized::choose_matmuls(layout::assign_layouts(graph, target), target);
    let graph = with_bodies(pass(graph), &pass);
    let graph = match target.autocast {
        Some(limits) => autocast::autocast(graph, limits),
        None => autocast::unmark_exact(graph, false),
    };
    loops::optimize_loops(graph, target)
}

pub(crate) fn legal(graph: &Graph, target: &Target) -> Graph {
    let legal = in_place::scatter_in_place(legalize::legalize(graph, target));
    with_bodies(legal, &|body| legalize::legalize(&body, target))
}

/// Applies `pass` to the body of each loop, from the outermost in, so that a body knows how its inputs are stored.
fn with_bodies(mut graph: Graph, pass: &dyn Fn(Graph) -> Graph) -> Graph {
    for value in graph.values() {
        if let Op::Scan(scan) = &graph[value].op {
            let body = with_bodies(pass(loops::typed_body(&graph, scan, &graph[value].inputs)), pass);
            *graph.op_mut(value) =
                Op::Scan(Rc::new(Scan { body, length: scan.length.clone(), kept_matmuls: Vec::new(), ..**scan }));
        }
    }
    graph
}
