use super::legalize;
use crate::graph::{Attention, DType, Function, Graph, Op, Role, Storage};
use crate::size::Size;
use std::rc::Rc;

#[test]
fn kernels_share_the_copy_of_a_mask_that_repeats_along_the_keys() {
    let mut graph = Graph::default();
    let (shape, column) = ([1, 2, 4, 4].map(Size::from), [1, 1, 4, 1].map(Size::from));
    let mut storage =
        |role, shape: &[Size]| graph.add_storage(Storage::new("x".into(), role, shape.into(), DType::F32));
    let inputs = [&shape, &column].map(|shape| storage(Role::Input, shape));
    let outputs = [(); 2].map(|()| storage(Role::Output, &shape));
    let [x, mask] = inputs.map(|input| graph.load(input));
    let mask = graph.expand(mask, &shape);
    for (output, is_causal) in outputs.into_iter().zip([false, true]) {
        let attention = Attention { scale: 1.0.into(), has_mask: true, is_causal, has_diagonal: false };
        let producer = graph.producer(Op::Attend(Rc::new(attention), false), vec![x, x, x, mask]);
        let result = graph.result(producer, 0, shape.to_vec(), DType::F32);
        graph.writes.push((output, result));
    }

    let legal = legalize(&graph);
    let copies = legal.values().filter(|&value| legal[value].op == Op::Apply(Function::Cast));
    assert_eq!(copies.filter(|&copy| legal[copy].shape == [1, 1, 4, 4].map(Size::from)).count(), 1, "{legal}");
}
