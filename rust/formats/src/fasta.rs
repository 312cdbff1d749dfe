//! FASTA: a name is the first word after '>', and a line that begins with ';' is a comment.

use memchr::memchr2_iter;
use segre_runtime::Result;

use crate::letters::Dialect;
use crate::matrix::{Alignment, Matrix, Row};
use crate::scanner::Word;
use crate::source::{Source, is_line_end, split_line, split_word};

/// `text` begins with '>'.
pub(crate) fn read(source: &Source, mut text: &str) -> Result<Alignment> {
    let mut rows: Vec<Row> = Vec::new();
    while !text.is_empty() {
        source.keep_item()?;
        let (line, rest) = split_line(text);
        if let Some(title) = line.strip_prefix('>') {
            let name = split_word(title).0;
            if name.is_empty() {
                return Err(source.error_on(line, "a sequence has no name; put one after '>'"));
            }
            rows.push(Row::new(Word::bare(name)));
        }
        let letters;
        (letters, text) = rest.split_at(next_marker(rest));
        source.pass_bytes(letters.len())?;
        if let Some(row) = rows.last_mut() {
            row.push_letters(letters);
        }
    }
    let remedy = "a name ends at the first space, so make the first words differ";
    Matrix { rows, declared: None, rename: remedy }.encode(source, &Dialect::default())
}

/// Where the next title or comment begins.
fn next_marker(text: &str) -> usize {
    let begins_line = |&at: &usize| text[..at].trim_end_matches([' ', '\t']).ends_with(is_line_end);
    memchr2_iter(b'>', b';', text.as_bytes()).find(begins_line).unwrap_or(text.len())
}
