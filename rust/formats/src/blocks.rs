//! Clustal and Stockholm: blocks of lines that each hold a name and more of its letters.

use std::collections::HashMap;

use segre_runtime::Result;

use crate::format::Format;
use crate::letters::Dialect;
use crate::matrix::{Alignment, Matrix, Row};
use crate::scanner::Word;
use crate::source::{Source, lines, shown, split_word};

/// `text` begins with the header.
pub(crate) fn read_clustal<'s>(source: &'s Source<'s>, text: &'s str) -> Result<Alignment> {
    let mut rows = Rows::new(source);
    for line in lines(text).skip(1) {
        let is_consensus = line.chars().all(|c| c.is_whitespace() || "*:.".contains(c));
        if Format::signed(line.trim_start()) == Some(Format::Clustal) && line.contains("align") {
            warn_of_more(source, line);
            break;
        } else if !is_consensus {
            // A line may end with the count of its sequence's letters so far.
            let (name, letters) = split_word(line);
            let letters = match letters.trim().rsplit_once([' ', '\t']) {
                Some((before, last)) if last.bytes().all(|byte| byte.is_ascii_digit()) => before,
                _ => letters,
            };
            rows.add(name, letters)?;
        }
    }
    rows.encode()
}

/// `text` begins with the header.
pub(crate) fn read_stockholm<'s>(source: &'s Source<'s>, text: &'s str) -> Result<Alignment> {
    let (mut rows, mut lines) = (Rows::new(source), lines(text).map(str::trim));
    let ended = loop {
        match lines.next() {
            None => break false,
            Some("//") => break true,
            Some(markup) if markup.starts_with('#') => source.pass_bytes(markup.len())?,
            Some(line) => {
                let (name, letters) = split_word(line);
                rows.add(name, letters)?;
            }
        }
    };
    let alignment = rows.encode()?;
    if !ended {
        let message = "the alignment has no closing '//'; add it, or the file is cut off";
        return Err(source.error_on(&text[text.trim_end().len()..], message));
    }
    if let Some(next) = lines.find(|line| Format::signed(line) == Some(Format::Stockholm)) {
        warn_of_more(source, next);
    }
    Ok(alignment)
}

fn warn_of_more(source: &Source, place: &str) {
    let remedy = "to use the one that begins here, give it a file of its own";
    source.warn_on(place, format!("only the first alignment was read; {remedy}"));
}

struct Rows<'s> {
    source: &'s Source<'s>,
    rows: Vec<Row<'s>>,
    index: HashMap<&'s str, usize>,
    /// Each name as it stands on its second line.
    repeats: Vec<Option<&'s str>>,
}

impl<'s> Rows<'s> {
    fn new(source: &'s Source<'s>) -> Self {
        Self { source, rows: Vec::new(), index: HashMap::new(), repeats: Vec::new() }
    }

    fn add(&mut self, name: &'s str, letters: &'s str) -> Result<()> {
        self.source.keep_item()?;
        self.source.pass_bytes(letters.len())?;
        let row = *self.index.entry(name).or_insert(self.rows.len());
        if row == self.rows.len() {
            self.rows.push(Row::new(Word::bare(name)));
            self.repeats.push(None);
        } else {
            self.repeats[row].get_or_insert(name);
        }
        self.rows[row].push_letters(letters);
        Ok(())
    }

    fn encode(self) -> Result<Alignment> {
        // Two sequences of one name, as cutting names short makes, join into a row twice as long.
        let shortest = self.rows.iter().map(|row| row.n_sites).min().unwrap_or(0).max(1);
        let is_multiple =
            |row: &Row| row.n_sites > shortest && row.n_sites.is_multiple_of(shortest);
        let long: Vec<_> = (0..self.rows.len()).filter(|&i| is_multiple(&self.rows[i])).collect();
        if let Some(name) = long.first().and_then(|&row| self.repeats[row])
            && 2 * long.len() <= self.rows.len()
        {
            let cause = format!("duplicate name {} within a block", shown(name));
            return Err(self.source.error_on(name, format!("{cause}; give each sequence its own")));
        }
        let gaps = [b'.', b'_'].map(|symbol| (symbol, "-".to_string()));
        let matrix = Matrix { rows: self.rows, declared: None, rename: "" };
        matrix.encode(self.source, &Dialect { aliases: gaps.into(), ..Dialect::default() })
    }
}
