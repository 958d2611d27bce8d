use super::*;

fn trained_accuracy([training, test]: [Images; 2]) -> f64 {
    let cpu = Cpu::new();
    accuracy(&cpu, &train(&cpu, training).unwrap(), test).unwrap()
}

#[test]
fn held_out_digits_are_recognised() {
    let accuracy = trained_accuracy(data::bundled_digits().unwrap());
    assert!(accuracy >= 0.96, "{accuracy}");
}

#[test]
#[ignore = "needs Debian's dataset-fashion-mnist"]
fn fashion_mnist_is_recognised() {
    let parts = mnist::read_folder(mnist::DEBIAN_FASHION_MNIST.as_ref()).unwrap();
    assert_eq!(parts.each_ref().map(Images::len), [60_000, 10_000]);
    let accuracy = trained_accuracy(parts);
    assert!(accuracy >= 0.87, "{accuracy}");
}
