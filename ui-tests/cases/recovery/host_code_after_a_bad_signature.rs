use tensor_core::prelude::*;

#[model]
mod net {
    pub const ROWS: usize = COLUMNS;

    pub struct Net {
        fc: Linear<4, 2>,
    }

    impl Net {
        pub fn forward(&self, x: Tensor![B, 4]) -> Tensor![B, 2] {
            self.fc(x)
        }
    }
}

fn main() -> tensor_core::Result<()> {
    let cpu = Cpu::new();
    let model = net::Net::init(&cpu, 0)?;
    let mut ws = Workspace::new(&cpu)?;
    let scores = model.forward(&mut ws, &[0.0; 4 * net::ROWS])?.to_vec()?;
    println!("{scores:?}");
    Ok(())
}
