//! FASTA: a name is the first word after '>', and a line that begins with ';' is a comment.

mod plain;

use memchr::memchr2_iter;
use segre_runtime::Result;

pub(crate) use plain::read_plain;

use crate::letters::Dialect;
use crate::matrix::{Alignment, Matrix, Row};
use crate::scanner::Word;
use crate::source::{BYTE_ORDER_MARK, Source, is_line_end, split_line, split_word};

/// `text` begins with '>'.
pub(crate) fn read(source: &Source, mut text: &str) -> Result<Alignment> {
    let mut rows: Vec<Row> = Vec::new();
    while !text.is_empty() {
        source.keep_item()?;
        let (line, rest) = split_line(text);
        if let Some(title) = line.strip_prefix('>') {
            let name = name(title);
            if name.is_empty() {
                return Err(source.error_on(line, "a sequence has no name; put one after '>'"));
            }
            rows.push(Row::new(Word::bare(name)));
        }
        let letters;
        (letters, text) = rest.split_at(next_marker(rest));
        let letters = letters.strip_suffix(BYTE_ORDER_MARK).unwrap_or(letters);
        source.pass_bytes(letters.len())?;
        if let Some(row) = rows.last_mut() {
            row.push_letters(letters);
        }
    }
    let remedy = "a name ends at the first space, so make the first words differ";
    Matrix { rows, declared: None, rename: remedy }.encode(source, &Dialect::default())
}

/// The first word, unless the title is `a_b [name=a b]`, which is how a name with blanks is written.
fn name(title: &str) -> &str {
    let (word, rest) = split_word(title);
    let spelt = rest.trim().strip_prefix("[name=").and_then(|rest| rest.strip_suffix(']'));
    let filled = |c: char| if c.is_whitespace() { '_' } else { c };
    spelt.filter(|name| name.chars().map(filled).eq(word.chars())).unwrap_or(word)
}

/// Where the next title or comment begins.
fn next_marker(text: &str) -> usize {
    let begins_line = |&at: &usize| {
        text[..at].trim_end_matches([' ', '\t', BYTE_ORDER_MARK]).ends_with(is_line_end)
    };
    memchr2_iter(b'>', b';', text.as_bytes()).find(begins_line).unwrap_or(text.len())
}
