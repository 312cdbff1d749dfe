//! The DIMENSIONS and FORMAT commands of a block of characters.

use segre_phylo::Alphabet;
use segre_runtime::Result;

use super::Block;
use crate::letters::Dialect;
use crate::scanner::Word;
use crate::source::{Source, shown};

/// Each `key` or `key=value` of the two commands.
pub(super) struct Settings<'s> {
    source: &'s Source<'s>,
    entries: Vec<(Word<'s>, Option<Word<'s>>)>,
}

impl<'s> Settings<'s> {
    pub fn of(source: &'s Source<'s>, block: &Block<'s>) -> Result<Self> {
        let mut entries = Vec::new();
        for command in
            block.commands.iter().filter(|c| c.name.is("dimensions") || c.name.is("format"))
        {
            let mut body = command.body;
            while let Some(key) = body.word("=,")? {
                let value = if body.eat('=')? { body.word("(,")? } else { None };
                entries.push((key, value));
            }
        }
        Ok(Self { source, entries })
    }

    fn value(&self, key: &str) -> Option<&Word<'s>> {
        self.entries.iter().find(|(name, _)| name.is(key))?.1.as_ref()
    }

    /// The key, if it is there and not set to "no".
    fn flag(&self, key: &str) -> Option<&Word<'s>> {
        let (name, value) = self.entries.iter().find(|(name, _)| name.is(key))?;
        (!value.as_ref().is_some_and(|value| value.is("no"))).then_some(name)
    }

    pub fn interleaved(&self) -> bool {
        self.flag("interleave").is_some()
    }

    pub fn count(&self, key: &str) -> Result<Option<usize>> {
        let parse = |value: &Word| {
            value.text.parse().ok().filter(|&count| count > 0).ok_or_else(|| {
                let message =
                    format!("{key} is {}; give a positive whole number", shown(&value.text));
                self.source.error_at(value.place, message)
            })
        };
        self.value(key).map(parse).transpose()
    }

    /// The datatype if it is one that cannot be read.
    pub fn foreign_datatype(&self) -> Option<&Word<'s>> {
        self.value("datatype").filter(|datatype| alphabet(datatype).is_none())
    }

    /// Refuse matrices whose rows are not named taxa.
    pub fn check_layout(&self) -> Result<()> {
        let unlabelled = self.value("labels").filter(|value| value.is("no"));
        match self.flag("transpose").or(self.flag("nolabels")).or(unlabelled) {
            None => Ok(()),
            Some(word) => Err(self.source.error_at(
                word.place,
                "transposed and unlabelled matrices are not supported; export one named row a taxon",
            )),
        }
    }

    pub fn dialect(&self) -> Result<Dialect> {
        let mut aliases = Vec::new();
        for (key, meaning) in [("missing", "?"), ("gap", "-")] {
            aliases.extend(self.symbol(key)?.map(|symbol| (symbol, meaning.to_string())));
        }
        if let Some(equate) = self.value("equate") {
            aliases.extend(equations(&equate.text).ok_or_else(|| {
                self.source
                    .error_at(equate.place, "cannot read this equate; write it as \"R={AG}\"")
            })?);
        }
        let alphabet = self.value("datatype").and_then(alphabet);
        Ok(Dialect { alphabet, numbered: false, match_symbol: self.symbol("matchchar")?, aliases })
    }

    fn symbol(&self, key: &str) -> Result<Option<u8>> {
        let parse = |value: &Word| match *value.text.as_bytes() {
            [symbol] if symbol.is_ascii_graphic() => Ok(symbol),
            _ => {
                let message = format!("{key} is {}; give one ASCII character", shown(&value.text));
                Err(self.source.error_at(value.place, message))
            }
        };
        self.value(key).map(parse).transpose()
    }
}

fn alphabet(datatype: &Word) -> Option<Alphabet> {
    match datatype.text.to_ascii_lowercase().as_str() {
        "dna" | "rna" | "nucleotide" => Some(Alphabet::Dna),
        "protein" => Some(Alphabet::Protein),
        _ => None,
    }
}

/// The symbols and letters of a list such as `R={AG} Z=(C T) U=T`.
fn equations(text: &str) -> Option<Vec<(u8, String)>> {
    let (mut symbols, mut found) = (text.chars().filter(|c| !c.is_whitespace()), Vec::new());
    while let Some(symbol) = symbols.next() {
        symbols.next().filter(|&sign| sign == '=' && symbol.is_ascii_graphic())?;
        let letters = match symbols.next()? {
            '{' | '(' => symbols.by_ref().take_while(|c| !"})".contains(*c)).collect(),
            letter => letter.to_string(),
        };
        found.push((symbol as u8, letters));
    }
    Some(found)
}
