//! A TAXPARTITION as a species map.

use std::collections::HashMap;

use segre_runtime::Result;

use super::taxa::{Taxa, fold, is_number};
use super::{Command, blocks, commands};
use crate::scanner::Word;
use crate::source::{Source, shown};
use crate::species::{Assignments, SpeciesMap};

const SYMBOLS: &str = "=:,*()";

/// The partition marked '*', else the first.
pub(crate) fn read_species<'s>(
    source: &'s Source<'s>,
    text: &'s str,
    samples: &[String],
) -> Result<SpeciesMap> {
    let blocks = blocks(source, text)?;
    let partitions: Vec<_> =
        commands(&blocks, "taxpartition").map(Definition::parse).collect::<Result<_>>()?;
    let starred = partitions.iter().find(|partition| partition.starred);
    let Some(partition) = starred.or(partitions.first()) else {
        let remedy = "add one to a SETS block, or give a table of samples and species";
        return Err(source.error(format!("there is no taxpartition; {remedy}")));
    };
    if starred.is_none() && partitions.len() > 1 {
        let (name, count) = (shown(&partition.name.text), partitions.len());
        let read = format!("only {name}, the first of {count} taxpartitions, was read");
        source.warn_on(
            partition.name.place,
            format!("{read}; put * before the name of the one to use"),
        );
    }

    let own = Taxa::of(source, &blocks)?;
    let closed = !own.names.is_empty();
    let taxa = if closed { own } else { Taxa::new(samples.to_vec()) };
    let mut lists = Lists { source, taxa, closed, sets: HashMap::new() };
    for command in commands(&blocks, "taxset") {
        // A faulty set matters only if the partition uses it.
        let set = Definition::parse(command)?;
        lists.sets.insert(fold(&set.name.text), lists.members(&set.words));
    }
    let mut map = Assignments::new(source);
    if partition.vector {
        lists.assign_in_turn(partition, &mut map)?;
    } else {
        lists.assign_groups(partition, &mut map)?;
    }
    map.finish()
}

/// `[*] name [(options)] = words`
struct Definition<'s> {
    name: Word<'s>,
    starred: bool,
    vector: bool,
    words: Vec<Word<'s>>,
}

impl<'s> Definition<'s> {
    fn parse(command: &Command<'s>) -> Result<Self> {
        let mut body = command.body;
        let starred = body.eat('*')?;
        let mut head = body.words(SYMBOLS)?;
        let Some(sign @ 1..) = head.iter().position(|word| word.place == "=") else {
            let message = format!("write this as {} name = ...;", command.name.text);
            return Err(body.source.error_on(command.name.place, message));
        };
        let words = head.split_off(sign + 1);
        let vector = head[1..].iter().any(|word| word.is("vector"));
        Ok(Self { name: head.swap_remove(0), starred, vector, words })
    }
}

/// Resolves lists of taxa.
struct Lists<'s> {
    source: &'s Source<'s>,
    taxa: Taxa,
    /// The file lists its taxa, so any other name is a mistake.
    closed: bool,
    sets: HashMap<String, Result<Vec<String>>>,
}

impl Lists<'_> {
    /// `species: members, species: members`
    fn assign_groups(&self, partition: &Definition, map: &mut Assignments) -> Result<()> {
        for group in partition.words.split(|word| word.place == ",").filter(|g| !g.is_empty()) {
            let is_colon = |word: &Word| word.place == ":";
            if !group.get(1).is_some_and(is_colon) || group[2..].iter().any(is_colon) {
                let message =
                    "write each group as species: members, with commas between groups only";
                return Err(self.source.error_at(group[0].place, message));
            }
            for sample in self.members(&group[2..])? {
                map.assign(&sample, &group[0].text, group[0].place)?;
            }
        }
        Ok(())
    }

    /// The vector form: a species for each taxon.
    fn assign_in_turn(&self, partition: &Definition, map: &mut Assignments) -> Result<()> {
        let (given, n_taxa) = (partition.words.len(), self.taxa.names.len());
        if given != n_taxa {
            let message =
                format!("the vector has {given} entries for {n_taxa} taxa; give one each");
            return Err(self.source.error_on(partition.name.place, message));
        }
        let mut pairs = self.taxa.names.iter().zip(&partition.words);
        pairs.try_for_each(|(sample, species)| map.assign(sample, &species.text, species.place))
    }

    fn members(&self, mut words: &[Word]) -> Result<Vec<String>> {
        let mut members = Vec::new();
        while let [first, rest @ ..] = words {
            // Blanks may surround the signs of a range.
            let mut item = first.text.to_string();
            words = rest;
            while let [next, rest @ ..] = words
                && (item.ends_with(['-', '\\']) || next.place.starts_with(['-', '\\']))
                && ![&*item, &*next.text]
                    .iter()
                    .any(|w| w.contains('-') && self.taxa.find(w).is_some())
                && item.len() < 1000
            {
                item += &next.text;
                words = rest;
            }
            for member in self.expand(&item, first.place)? {
                self.source.keep_item()?;
                members.push(member);
            }
        }
        Ok(members)
    }

    fn expand(&self, item: &str, place: &str) -> Result<Vec<String>> {
        if let Some(index) = self.taxa.find(item) {
            return Ok(vec![self.taxa.names[index].clone()]);
        }
        if let Some(set) = self.sets.get(&fold(item)) {
            return set.clone();
        }
        if let Some(range) = self.range(item) {
            return Ok(range.map(|index| self.taxa.names[index].clone()).collect());
        }
        let numeric = item.split(['-', '\\', '.']).all(is_number);
        let cause = match self.taxa.names.len() {
            _ if !numeric && !self.closed => return Ok(vec![item.into()]),
            0 => "refers to taxa by number, but the file lists none; use names, or put the \
                  partition in the alignment's file"
                .into(),
            n_taxa => format!("is no name, number or range of the {n_taxa} taxa; correct it"),
        };
        Err(self.source.error_at(place, format!("{} {cause}", shown(item))))
    }

    /// `first-last` or `first-last\step`, where '.' is the last taxon.
    fn range(&self, item: &str) -> Option<impl Iterator<Item = usize>> {
        let (ends, step) = item.split_once('\\').unwrap_or((item, "1"));
        let step = step.parse().ok().filter(|&step| step > 0)?;
        let end = |word| {
            if word == "." { self.taxa.names.len().checked_sub(1) } else { self.taxa.find(word) }
        };
        // Names may hold hyphens of their own.
        let mut cuts = ends.match_indices('-').take(20);
        let (first, last) = cuts.find_map(|(at, _)| end(&ends[..at]).zip(end(&ends[at + 1..])))?;
        (first <= last).then(|| (first..=last).step_by(step))
    }
}
