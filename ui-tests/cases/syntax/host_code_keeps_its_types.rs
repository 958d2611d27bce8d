use tensor_core::prelude::*;

#[model]
mod net {
    pub struct Net {
        fc: Linear<4, 2>,
    }

    impl Net {
        pub fn total(&self, x: Tensor![4]) -> f32 {
            self.fc(x).
        }
    }
}

// rustc can report this mistake only if it still knows the method's type.
fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let _: String = net::Net::init(&cpu, 0)?.total(&mut Workspace::new(&cpu)?, &[0.0; 4]).unwrap();
    Ok(())
}
