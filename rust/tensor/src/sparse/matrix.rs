use super::Entries;
use super::basis::{add_multiple, dot};

/// How many vectors one pass over the entries multiplies.
const LANES: usize = 4;

/// Compressed rows of a matrix or its transpose, whichever is taller, scaled to norm 1.
#[derive(Default)]
pub(super) struct TallMatrix {
    pub width: usize,
    starts: Vec<usize>,
    columns: Vec<u32>,
    values: Vec<f64>,
}

impl TallMatrix {
    pub fn load(&mut self, entries: Entries) {
        let Entries { shape: [mut height, mut width], mut rows, mut columns, values } = entries;
        assert!(rows.len() == values.len() && columns.len() == values.len());
        if height < width {
            (height, width, rows, columns) = (width, height, columns, rows);
        }
        self.width = width;
        self.starts.clear();
        self.starts.resize(height + 1, 0);
        rows.iter().for_each(|&row| self.starts[row as usize] += 1);
        for row in 0..height {
            self.starts[row + 1] += self.starts[row];
        }
        self.columns.resize(values.len(), 0);
        self.values.resize(values.len(), 0.0);
        // Scaled twice, so that no square overflows.
        let largest = values.iter().fold(0.0, |a, b| if b.abs() > a { b.abs() } else { a });
        for ((&row, &column), &value) in rows.iter().zip(columns).zip(values) {
            let place = &mut self.starts[row as usize];
            *place -= 1;
            (self.columns[*place], self.values[*place]) = (column, value / largest);
        }
        let scale = dot(&self.values, &self.values).sqrt().recip();
        self.values.iter_mut().for_each(|value| *value *= scale);
    }

    pub fn height(&self) -> usize {
        self.starts.len() - 1
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> impl Iterator<Item = (usize, f64)> + Clone {
        let range = self.starts[row]..self.starts[row + 1];
        let entries = self.columns[range.clone()].iter().zip(&self.values[range]);
        entries.map(|(&column, &value)| (column as usize, value))
    }

    #[inline(always)]
    pub fn row_times(&self, row: usize, vector: &[f64]) -> f64 {
        self.row(row).map(|(column, value)| value * vector[column]).sum()
    }

    #[inline(always)]
    pub fn add_row(&self, row: usize, factor: f64, vector: &mut [f64]) {
        self.row(row).for_each(|(column, value)| vector[column] += factor * value);
    }

    /// Replace each of the vectors, which lie end to end, by FᵀF times it.
    #[inline(always)]
    pub fn apply_gram(&self, vectors: &mut [f64], scratch: &mut Vec<[f64; LANES]>) {
        for group in vectors.chunks_mut(LANES * self.width) {
            scratch.clear();
            scratch.resize(2 * self.width, [0.0; LANES]);
            let (input, output) = scratch.split_at_mut(self.width);
            for (lane, vector) in group.chunks(self.width).enumerate() {
                input.iter_mut().zip(vector).for_each(|(to, &from)| to[lane] = from);
            }
            for row in 0..self.height() {
                let (entries, mut product) = (self.row(row), [0.0; LANES]);
                for (column, value) in entries.clone() {
                    add_multiple(&mut product, value, &input[column]);
                }
                for (column, value) in entries {
                    add_multiple(&mut output[column], value, &product);
                }
            }
            for (lane, vector) in group.chunks_mut(self.width).enumerate() {
                vector.iter_mut().zip(&*output).for_each(|(to, from)| *to = from[lane]);
            }
        }
    }
}
