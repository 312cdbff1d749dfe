//! The first tree of a TREES block.

use std::collections::HashMap;

use segre_runtime::Result;

use super::taxa::{Taxa, is_number};
use super::{Block, blocks};
use crate::newick::{self, Nodes};
use crate::scanner::Word;
use crate::source::{Source, shown};

pub(crate) fn read_tree<'s>(source: &'s Source<'s>, text: &'s str) -> Result<Nodes> {
    let blocks = blocks(source, text)?;
    let mut of_trees = blocks.iter().filter(|block| block.name.is("trees"));
    let first = of_trees.find_map(|b| Some((b, b.command("tree").or(b.command("utree"))?)));
    let Some((block, command)) = first else {
        return Err(source.error("there is no tree in a TREES block; give a file that has one"));
    };
    let mut body = command.body;
    while !body.eat('=')? {
        if body.word("=")?.is_none() {
            let message = "this tree has no '='; write it as tree name = (...);";
            return Err(source.error_on(command.name.place, message));
        }
    }
    let translation = translation(source, block)?;
    // A matrix that cannot be read matters only to leaves that are its rows' numbers.
    let taxa = Taxa::of(source, &blocks);
    newick::read(source, body.rest, |Word { text, place }| {
        let listed = || taxa.as_ref().ok().and_then(|taxa| Some(&taxa.names[taxa.find(&text)?]));
        let text = match translation.get(&*text).or_else(listed) {
            Some(name) => name.clone().into(),
            None if is_number(&text) && !translation.is_empty() => {
                let message =
                    format!("the leaf {} is not in the translate table; add it", shown(&text));
                return Err(source.error_at(place, message));
            }
            None if is_number(&text) => taxa.as_ref().map(|_| text).map_err(Clone::clone)?,
            None => text,
        };
        Ok(Word { text, place })
    })
}

fn translation(source: &Source, block: &Block) -> Result<HashMap<String, String>> {
    let Some(command) = block.command("translate") else { return Ok(HashMap::new()) };
    let words = command.body.words(",")?;
    let entries = words.split(|word| word.place == ",").filter(|entry| !entry.is_empty());
    let pair = |entry: &[Word]| match entry {
        [key, name] => Ok((key.text.to_string(), name.text.to_string())),
        _ => Err(source.error_at(
            entry[0].place,
            "a translation is a label and a name; separate them by commas, and quote spaces",
        )),
    };
    entries.map(pair).collect()
}
