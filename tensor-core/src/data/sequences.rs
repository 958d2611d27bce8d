use super::Padded;
use super::dataset::{Dataset, check_index};
use crate::element::Element;
use crate::error::Result;

/// Sequences of different lengths in memory, such as the tokens of texts. Its batches are [`Padded`].
#[derive(Clone, Debug)]
pub struct SequenceDataset<E> {
    elements: Vec<E>,
    /// Where each sequence starts, and then where the last one ends.
    starts: Vec<usize>,
}

impl<E: Element> SequenceDataset<E> {
    /// Copies the sequences.
    pub fn new(sequences: impl IntoIterator<Item = impl AsRef<[E]>>) -> Self {
        let (mut elements, mut starts) = (Vec::new(), vec![0]);
        for sequence in sequences {
            elements.extend_from_slice(sequence.as_ref());
            starts.push(elements.len());
        }
        SequenceDataset { elements, starts }
    }

    /// Each sequence's length, as [`group_by_length`](super::DataLoaderBuilder::group_by_length) takes them.
    pub fn lengths(&self) -> Vec<usize> {
        self.starts.windows(2).map(|ends| ends[1] - ends[0]).collect()
    }
}

impl<E: Element> Dataset for SequenceDataset<E> {
    type Batch = Padded<E>;

    fn len(&self) -> usize {
        self.starts.len() - 1
    }

    fn shapes(&self) -> Vec<Vec<usize>> {
        vec![vec![self.lengths().into_iter().max().unwrap_or(0)]]
    }

    fn read(&self, index: usize, batch: &mut Padded<E>) -> Result<()> {
        check_index(index, self.len())?;
        batch.push(&self.elements[self.starts[index]..self.starts[index + 1]]);
        Ok(())
    }
}
