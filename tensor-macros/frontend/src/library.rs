//! The operations, layers and optimizers that are written in the language itself.

pub const SOURCES: &[&str] = &[
    include_str!("../library/attention.rs"),
    include_str!("../library/convolution.rs"),
    include_str!("../library/creation.rs"),
    include_str!("../library/elementwise.rs"),
    include_str!("../library/indexing.rs"),
    include_str!("../library/layers.rs"),
    include_str!("../library/losses.rs"),
    include_str!("../library/movement.rs"),
    include_str!("../library/normalization.rs"),
    include_str!("../library/optimizers.rs"),
    include_str!("../library/ordering.rs"),
    include_str!("../library/pooling.rs"),
    include_str!("../library/recurrent.rs"),
    include_str!("../library/reductions.rs"),
];
