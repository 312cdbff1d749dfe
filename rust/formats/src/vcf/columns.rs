//! Gathering an alignment one column at a time, when their number is not known.

use segre_runtime::{Context, Error, Result, Table};

use crate::matrix::{MOST_SITES, transpose};

const BLOCK_BYTES: usize = 4 << 20;
const FIRST_BLOCK_BYTES: usize = 16 << 10;
const REMEDY: &str = "keep fewer samples or SNPs";

pub(super) struct Columns<'a> {
    ctx: &'a Context<'a>,
    what: String,
    height: usize,
    n_columns: usize,
    blocks: Vec<Table<i8>>,
    /// The bytes in use in the last block.
    filled: usize,
}

impl<'a> Columns<'a> {
    pub fn new(ctx: &'a Context<'a>, name: &str, height: usize) -> Self {
        let what = format!("{name}: the alignment");
        Self { ctx, what, height, n_columns: 0, blocks: Vec::new(), filled: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.n_columns == 0
    }

    /// A new last column, to be filled.
    pub fn push(&mut self) -> Result<&mut [i8]> {
        if self.n_columns == MOST_SITES {
            let cause = format!("{} is over the limit of {MOST_SITES} sites", self.what);
            return Err(Error::TooLarge(format!("{cause}; {REMEDY}")));
        }
        if self.blocks.last().is_none_or(|block| block.len() == self.filled) {
            let (held, budget) = (self.n_columns * self.height, self.ctx.budget());
            // The rows will need as much again, so stop as soon as they cannot fit.
            budget.require(held as f64, &self.what, REMEDY)?;
            let width = (held.clamp(FIRST_BLOCK_BYTES, BLOCK_BYTES) / self.height).max(1);
            self.blocks.push(budget.table(width * self.height, &self.what, REMEDY)?);
            self.filled = 0;
        }
        self.n_columns += 1;
        self.filled += self.height;
        let block = self.blocks.last_mut().expect("a block has room");
        Ok(&mut block[self.filled - self.height..self.filled])
    }

    /// One row after another.
    pub fn into_rows(self) -> Result<Table<i8>> {
        let Self { ctx, height, n_columns, .. } = self;
        let mut rows = ctx.budget().table(height * n_columns, &self.what, REMEDY)?;
        let mut done = 0;
        for block in self.blocks {
            let used = block.len().min((n_columns - done) * height);
            transpose(ctx, &block[..used], height, &mut rows, done)?;
            done += used / height;
        }
        Ok(rows)
    }
}
