//! The taxa that a file's numbers and names refer to.

use std::collections::HashMap;

use segre_runtime::Result;

use super::characters::matrices;
use super::rows::matrix;
use super::settings::Settings;
use super::{Block, commands};
use crate::source::Source;

pub(super) struct Taxa {
    pub names: Vec<String>,
    exact: HashMap<String, usize>,
    /// `None` where several names fold to the same key.
    folded: HashMap<String, Option<usize>>,
}

impl Taxa {
    pub fn new(names: Vec<String>) -> Self {
        let exact = names.iter().cloned().zip(0..).collect();
        let mut folded = HashMap::new();
        for (index, name) in names.iter().enumerate() {
            folded.entry(fold(name)).and_modify(|found| *found = None).or_insert(Some(index));
        }
        Self { names, exact, folded }
    }

    /// Those of TAXLABELS, else of the first matrix, else none.
    pub fn of<'s>(source: &'s Source<'s>, blocks: &[Block<'s>]) -> Result<Self> {
        let words = match (commands(blocks, "taxlabels").next(), matrices(blocks).next()) {
            (Some(labels), _) => labels.body.words("")?,
            (None, Some((block, command))) => {
                let settings = Settings::of(source, block)?;
                let matrix = matrix(&settings, command, None)?;
                matrix.check(source)?;
                let is_named = settings.labelled() && !settings.transposed();
                matrix.rows.into_iter().filter(|_| is_named).map(|row| row.name).collect()
            }
            (None, None) => Vec::new(),
        };
        let named = words.into_iter().filter(|word| !word.text.is_empty());
        Ok(Self::new(named.map(|word| word.text.into()).collect()))
    }

    /// The taxon of that name, else of that number.
    pub fn find(&self, word: &str) -> Option<usize> {
        let named = self.exact.get(word).copied().or_else(|| *self.folded.get(&fold(word))?);
        named.or_else(|| {
            word.parse::<usize>().ok()?.checked_sub(1).filter(|&i| i < self.names.len())
        })
    }
}

/// NEXUS ignores case, and takes an underscore for a space.
pub(super) fn fold(name: &str) -> String {
    name.to_lowercase().replace(' ', "_")
}

pub(super) fn is_number(word: &str) -> bool {
    word.bytes().all(|byte| byte.is_ascii_digit())
}
