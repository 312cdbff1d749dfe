//! The matrix of a DATA or CHARACTERS block.

use std::collections::HashMap;

use segre_runtime::Result;

use super::settings::Settings;
use super::{Block, Command, blocks, charsets, commands};
use crate::matrix::{Alignment, Declared, Matrix, Piece, Row};
use crate::scanner::Scanner;
use crate::source::{Source, is_line_end, shown};

/// The first matrix of DNA or protein.
pub(crate) fn read_alignment<'s>(source: &'s Source<'s>, text: &'s str) -> Result<Alignment> {
    let blocks = blocks(source, text)?;
    let mut found = Vec::new();
    for (block, command) in matrices(&blocks) {
        found.push((Settings::of(source, block)?, command));
    }
    let chosen = found.iter().position(|(settings, _)| settings.foreign_datatype().is_none());
    let Some((settings, command)) = found.get(chosen.unwrap_or(0)) else {
        return Err(
            source.error("there is no DATA or CHARACTERS block with a matrix; give an alignment")
        );
    };
    if let Some(datatype) = settings.foreign_datatype() {
        let cause = format!("datatype {} is not supported", shown(&datatype.text));
        let remedy = "export the DNA or the protein characters by themselves";
        return Err(source.error_at(datatype.place, format!("{cause}; {remedy}")));
    }
    let mut alignment = matrix(settings, command)?.encode(source, &settings.dialect()?)?;
    if found.len() > 1 {
        let read = format!("only this matrix of the file's {} was read", found.len());
        source.warn_on(command.name.place, format!("{read}; to use another, give it its own file"));
    } else {
        alignment.loci = charsets::loci(source, &blocks, alignment.n_sites())?;
    }
    // PAUP* and MrBayes obey these, so their users would otherwise get a tree of other data.
    let exclusions = ["delete", "eliminate", "exclude"].map(|name| commands(&blocks, name).next());
    let default_set =
        commands(&blocks, "exset").find(|set| set.body.rest.trim_start().starts_with('*'));
    for command in exclusions.into_iter().chain([default_set]).flatten() {
        let cause = format!(
            "{} is not applied, and every taxon and site is read",
            shown(&command.name.text)
        );
        source.warn_on(command.name.place, format!("{cause}; export the data that you want"));
    }
    Ok(alignment)
}

pub(super) fn matrices<'b, 's>(
    blocks: &'b [Block<'s>],
) -> impl Iterator<Item = (&'b Block<'s>, &'b Command<'s>)> {
    let of_characters = blocks.iter().filter(|b| b.name.is("data") || b.name.is("characters"));
    of_characters.filter_map(|block| Some((block, block.command("matrix")?)))
}

/// The rows in the declared layout, or in the other if that suits them better: the word
/// "interleave" is often forgotten.
pub(super) fn matrix<'s>(settings: &Settings<'s>, command: &Command<'s>) -> Result<Matrix<'s>> {
    settings.check_layout()?;
    let Some(n_sites) = settings.count("nchar")? else {
        let message = "the matrix has no length; put 'dimensions nchar=...;' before it";
        return Err(command.body.source.error_on(command.name.place, message));
    };
    let declared = Declared { n_taxa: settings.count("ntax")?, n_sites, by: ["ntax", "nchar"] };
    let read = |by_line| {
        let rows = if by_line {
            interleaved(command.body, declared)
        } else {
            sequential(command.body, n_sites)
        };
        rows.map(|rows| Matrix::declared(rows, declared))
    };
    let first = read(settings.interleaved())?;
    let best = match first.fits() {
        true => first,
        false => read(!settings.interleaved())
            .ok()
            .filter(|other| other.misfit() < first.misfit())
            .unwrap_or(first),
    };
    if let Some(last) = best.rows.last().filter(|row| row.name.is("end") && row.n_sites == 0) {
        let message = "the matrix has no closing ';'; add one before this line";
        return Err(command.body.source.error_on(last.name.place, message));
    }
    Ok(best)
}

fn interleaved(mut body: Scanner, declared: Declared) -> Result<Vec<Row>> {
    let (mut rows, mut index) = (Vec::new(), HashMap::new());
    while let Some(name) = body.word("")? {
        let known = *index.entry(name.text.clone()).or_insert(rows.len());
        // A name that comes again before the first block is over is a duplicate, to be reported.
        let too_soon = known > 0 && declared.n_taxa.is_some_and(|n_taxa| rows.len() < n_taxa);
        let first_block = rows.first().is_some_and(|row: &Row| row.pieces.len() <= 1);
        if known == rows.len() || (too_soon && first_block) {
            rows.push(Row::new(name));
            read_line(&mut body, rows.last_mut().expect("a row was just added"))?;
        } else {
            read_line(&mut body, &mut rows[known])?;
        }
    }
    Ok(rows)
}

fn sequential(mut body: Scanner, width: usize) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    while let Some(name) = body.word("")? {
        let mut row = Row::new(name);
        read_words(&mut body, &mut row, width)?;
        while row.n_sites < width && body.peek()?.is_some() {
            let (mut ahead, mut line) = (body, Row::new(row.name.clone()));
            read_line(&mut ahead, &mut line)?;
            if !row.has_room(line.n_sites, width) {
                break;
            }
            row.pieces.append(&mut line.pieces);
            row.n_sites += line.n_sites;
            body = ahead;
        }
        body.source.pass_bytes(row.n_sites)?;
        rows.push(row);
    }
    Ok(rows)
}

fn read_line<'s>(body: &mut Scanner<'s>, row: &mut Row<'s>) -> Result<()> {
    while read_comment_or_set(body, row)? || !at_line_end(body) {
        row.push_letters(body.take(run_length(body.rest, |byte| byte == b'\n' || byte == b'\r')));
    }
    Ok(())
}

/// As [`read_line`], but stop at a blank once the row is full: one line may hold several rows.
fn read_words<'s>(body: &mut Scanner<'s>, row: &mut Row<'s>, width: usize) -> Result<()> {
    while row.n_sites < width && (read_comment_or_set(body, row)? || !at_line_end(body)) {
        // Fewer bytes than the row lacks cannot overfill it.
        let lacking = width.saturating_sub(row.n_sites).min(body.rest.len());
        let end = (lacking..).find(|&end| body.rest.is_char_boundary(end)).unwrap_or(lacking);
        let window = &body.rest[..end];
        let mut length = run_length(window, |byte| byte == b'\n' || byte == b'\r');
        if length == window.len() && !window.ends_with(char::is_whitespace) {
            length += run_length(&body.rest[length..], |byte| byte <= b' ');
        }
        row.push_letters(body.take(length));
    }
    Ok(())
}

fn at_line_end(body: &Scanner) -> bool {
    body.rest.chars().next().is_none_or(is_line_end)
}

/// The length of the plain letters and blanks that `text` begins with.
fn run_length(text: &str, ends: impl Fn(u8) -> bool) -> usize {
    let stops = |byte: u8| ends(byte) | (byte == b'[') | (byte == b'{') | (byte == b'(');
    // Whole chunks are tested without branching, which the compiler vectorises.
    let is_plain = |chunk: &&[u8]| !chunk.iter().fold(false, |any, &byte| any | stops(byte));
    let plain = 32 * text.as_bytes().chunks_exact(32).take_while(is_plain).count();
    plain + text.as_bytes()[plain..].iter().take_while(|&&byte| !stops(byte)).count()
}

/// Pass a comment, or add a set of states such as `{AG}`, if one begins here.
fn read_comment_or_set<'s>(body: &mut Scanner<'s>, row: &mut Row<'s>) -> Result<bool> {
    body.source.keep_item()?;
    if !body.rest.starts_with(['{', '(']) {
        return Ok(body.comment()?.is_some());
    }
    let opening = body.take(1);
    let letters = body.take_until(|c| "{}()".contains(c) || is_line_end(c));
    if !body.rest.starts_with(['}', ')']) {
        let message = format!("this '{opening}' is never closed; close the set of states");
        return Err(body.source.error_at(opening, message));
    }
    body.take(1);
    row.push(Piece::Set(letters), 1);
    Ok(true)
}
