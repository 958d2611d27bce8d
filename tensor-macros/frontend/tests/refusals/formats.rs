//! `#[bf16]` on structs and aliases.

use crate::values::graph;
use tensor_compiler::graph::DType;

/// The names of the storages that `run` reads as bf16.
fn narrow_storages(items: &str) -> Vec<String> {
    let storages = graph(items).unwrap().storages.into_iter();
    storages.filter(|storage| storage.dtype == DType::Bf16).map(|storage| storage.name).collect()
}

#[test]
fn a_format_reaches_the_matrices_of_its_own_type_only() {
    let items = "
        #[bf16(SMALL)] struct Block<const SMALL: bool>(Linear<4, 4>);
        impl Block { fn forward(&self, x: Tensor) -> Tensor { self.0(x) } }
        #[bf16(N > 2)] type Pair<const N: usize> = (Linear<4, N>, Linear<N, 4>);
        pub struct Net(Block<true>, Block<false>, Pair<2>, Pair<3>);
        impl Net { pub fn run(&self, x: Tensor![4]) -> Tensor![4] { self.3(self.2(self.1(self.0(x)))) } }";
    assert_eq!(narrow_storages(items), ["self.0.0.weight", "self.3.0.weight", "self.3.1.weight"]);
}

#[test]
fn an_inner_condition_that_fails_leaves_the_choice_to_the_outer_attribute() {
    let items = "
        #[bf16] pub struct Net { #[bf16(false)] #[frozen(false)] fc: Linear<4, 4> }
        impl Net { pub fn run(&self, x: Tensor![4]) -> Tensor![4] { self.fc(x) } }";
    assert_eq!(narrow_storages(items), ["self.fc.weight"]);
}

#[test]
fn a_frozen_struct_is_in_evaluation_mode_and_is_not_trained() {
    let items = "
        #[bf16] struct Base(Linear<4, 4>, Dropout);
        pub struct Net { base: Base, gain: Param![] }
        impl Net {
            pub fn run(&mut self, opt: &mut Sgd<Self>, x: Tensor![4]) {
                opt.step(self, (self.base.1(self.base.0(x)) * self.gain).sum().backward());
            }
        }";
    let graph = graph(items).unwrap();
    let mut written = graph.writes.iter().map(|&(storage, _)| &graph.storages[storage].name);
    assert!(!graph.writes.is_empty() && written.all(|name| name.contains("gain")));
}

#[test]
fn a_frozen_alias_lacks_the_entry_points_that_write_or_train_it() {
    let module = "mod m {
        pub struct Net(Linear<4, 4>);
        #[bf16] pub type Served = Net;
        pub type Again = Served;
        impl Net {
            pub fn predict(&self, x: Tensor![4]) -> Tensor![4] { self.0(x) }
            pub fn teach(&self, student: &mut Net, opt: &mut Sgd<Net>, x: Tensor![4]) {
                opt.step(student, (student.0(x) - self.0(x)).square().sum().backward());
            }
            pub fn train(&mut self, opt: &mut Sgd<Self>, x: Tensor![4]) { opt.step(self, self.0(x).sum().backward()); }
            pub fn collect(&self, sums: &mut Gradients<Self>, x: Tensor![4]) { sums.add(self.0(x).sum().backward()); }
            pub fn share(&self, other: &mut Self) { other.0.bias.assign(self.0.bias); }
        }
    }";
    let paths: Vec<String> = tensor_frontend::graphs(module).unwrap().into_iter().map(|(path, _)| path).collect();
    let of = |host: &str| paths.iter().filter_map(|path| path.strip_prefix(host)).collect::<Vec<_>>();
    assert_eq!(of("Net::"), ["predict", "teach", "train", "collect", "share"]);
    assert_eq!([of("Served::"), of("Again::")], [["predict", "teach"]; 2]);
}
