//! The matrix of a DATA or CHARACTERS block.

use segre_runtime::Result;

use super::rows::matrix;
use super::settings::Settings;
use super::{Block, Command, blocks, charsets, commands};
use crate::letters;
use crate::matrix::Alignment;
use crate::source::{Source, shown};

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
    let alignment = encode(&blocks, settings, command)?;
    if found.len() > 1 {
        let read = format!("only this matrix of the file's {} was read", found.len());
        source.warn_on(command.name.place, format!("{read}; to use another, give it its own file"));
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

/// The number of taxa, if the file gives one list of them.
fn n_listed<'s>(source: &'s Source<'s>, blocks: &[Block<'s>]) -> Result<Option<usize>> {
    let lists: Vec<_> = blocks.iter().filter(|block| block.name.is("taxa")).collect();
    match lists[..] {
        [taxa] => Settings::of(source, taxa)?.count("ntax"),
        _ => Ok(None),
    }
}

fn encode<'s>(
    blocks: &[Block<'s>],
    settings: &Settings<'s>,
    command: &Command<'s>,
) -> Result<Alignment> {
    let (source, transposed) = (command.body.source, settings.transposed());
    let mut matrix = matrix(settings, command, n_listed(source, blocks)?)?;
    let dialect = settings.dialect()?;
    matrix.check(source)?;
    let (mut n_taxa, mut n_sites) = (matrix.rows.len(), matrix.rows[0].n_sites);
    if transposed {
        (n_taxa, n_sites) = (n_sites, n_taxa);
    }
    let names = match settings.labelled() && !transposed {
        true => matrix.rows.iter().map(|row| row.name.text.to_string()).collect(),
        false => listed_names(blocks, command, n_taxa)?,
    };
    let kept = settings.kept_sites(n_sites)?;
    if let Some(kept) = &kept {
        if transposed {
            let mut kept = kept.iter();
            matrix.rows.retain(|_| kept.next() == Some(&true));
        } else {
            matrix.rows.iter_mut().try_for_each(|row| row.retain(source, kept))?;
        }
    }
    let width = matrix.rows[0].n_sites;
    let (alphabet, codes) = letters::encode(source, &matrix.rows, width, &dialect, transposed)?;
    let mut alignment = Alignment::new(names, alphabet, codes);
    // With several matrices, a set may belong to any.
    if matrices(blocks).count() == 1 {
        alignment.loci = charsets::loci(source, blocks, n_sites)?;
    }
    if let Some(kept) = &kept {
        alignment.loci = alignment.loci.retained(kept);
    }
    Ok(alignment)
}

/// The names for a matrix that has none, from the last TAXLABELS before it.
fn listed_names(blocks: &[Block], matrix: &Command, n_taxa: usize) -> Result<Vec<String>> {
    let source = matrix.body.source;
    let is_earlier = |labels: &&Command| labels.name.place.as_ptr() < matrix.name.place.as_ptr();
    let labels = commands(blocks, "taxlabels").take_while(is_earlier).last();
    let mut names = labels.map_or(Ok(Vec::new()), |labels| labels.body.words(""))?;
    names.retain(|name| !name.text.is_empty());
    if names.len() != n_taxa {
        let cause = format!(
            "the matrix does not name its {n_taxa} taxa, and taxlabels lists {}",
            names.len()
        );
        return Err(source.error_on(matrix.name.place, format!("{cause}; list each before it")));
    }
    let places = names.iter().map(|name| (&*name.text, name.place));
    source.check_names(places, "give each taxon its own name")?;
    Ok(names.into_iter().map(|name| name.text.into()).collect())
}
