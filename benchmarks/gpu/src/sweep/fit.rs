//! Finds the constants with which the compiler's cost model best predicts the sweep's times.

use super::variants::Variant;
use tensor_compiler::target::cuda::matmul::Costs;

/// The model counts cycles, and this is about an H100's clock. Another would scale all times alike, and change no choice.
const CYCLES_A_SECOND: f64 = 1.75e9;
/// The search multiplies and divides each constant by a factor, which shrinks from the first of these to the last.
const FIRST_FACTOR: f64 = 4.0;
const LAST_FACTOR: f64 = 1.01;

const CONSTANTS: [fn(&mut Costs) -> &mut f64; 5] = [
    |costs| &mut costs.bf16_rate,
    |costs| &mut costs.f32_rate,
    |costs| &mut costs.bytes_rate,
    |costs| &mut costs.latency,
    |costs| &mut costs.launch,
];

#[derive(Clone, Copy)]
pub struct Sample {
    pub variant: Variant,
    pub seconds: f64,
}

/// A pattern search from `start`. A step may change two constants at once, since one can make up for another.
pub fn fitted(start: Costs, samples: &[Sample]) -> Costs {
    let (mut best, mut factor) = (start, FIRST_FACTOR);
    while factor > LAST_FACTOR {
        let steps = |costs: Costs| {
            CONSTANTS.into_iter().flat_map(move |constant| {
                [factor, factor.recip()].map(|factor| {
                    let mut changed = costs;
                    *constant(&mut changed) *= factor;
                    changed
                })
            })
        };
        let rated = steps(best).chain(steps(best).flat_map(steps)).map(|costs| (costs, error(costs, samples)));
        match rated.min_by(|one, other| one.1.total_cmp(&other.1)) {
            Some((costs, least)) if least < 0.999 * error(best, samples) => best = costs,
            _ => factor = factor.sqrt(),
        }
    }
    for constant in CONSTANTS {
        let value = constant(&mut best);
        *value = format!("{value:.2e}").parse().expect("a float reads back");
    }
    best
}

/// The model leaves out the matmul's own launch, which every choice has.
pub fn predicted_seconds(costs: Costs, Variant { whole, split, tile }: Variant) -> f64 {
    (costs.launch + costs.cycles(split, tile) + costs.summing_cycles(whole, split)) / CYCLES_A_SECOND
}

/// The root mean square of the logarithms of the predicted times over the measured ones.
pub fn error(costs: Costs, samples: &[Sample]) -> f64 {
    let squared = |sample: &Sample| (predicted_seconds(costs, sample.variant) / sample.seconds).ln().powi(2);
    (samples.iter().map(squared).sum::<f64>() / samples.len() as f64).sqrt()
}

/// Among the samples of one case, how much longer the one that the model prefers takes than the fastest.
pub fn loss(costs: Costs, samples: &[Sample]) -> f64 {
    let score = |Variant { whole, split, tile }| costs.score(split, tile) + costs.summing_cycles(whole, split);
    least(samples, |sample| score(sample.variant)).seconds / fastest(samples).seconds - 1.0
}

pub fn fastest(samples: &[Sample]) -> Sample {
    least(samples, |sample| sample.seconds)
}

fn least(samples: &[Sample], key: impl Fn(&Sample) -> f64) -> Sample {
    *samples.iter().min_by(|one, other| key(one).total_cmp(&key(other))).expect("a case has variants")
}
