//! The words, quotes and bracketed comments that NEXUS and Newick share.

use std::borrow::Cow;

use memchr::memchr2_iter;
use segre_runtime::Result;

use crate::source::Source;

/// A word without its quotes, and where it stands.
#[derive(Debug, Clone)]
pub(crate) struct Word<'s> {
    pub text: Cow<'s, str>,
    pub place: &'s str,
}

impl<'s> Word<'s> {
    pub fn bare(text: &'s str) -> Self {
        Self { text: text.into(), place: text }
    }

    pub fn is(&self, keyword: &str) -> bool {
        self.text.eq_ignore_ascii_case(keyword)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Scanner<'s> {
    pub source: &'s Source<'s>,
    pub rest: &'s str,
}

impl<'s> Scanner<'s> {
    pub fn new(source: &'s Source<'s>, rest: &'s str) -> Self {
        Self { source, rest }
    }

    pub fn take(&mut self, length: usize) -> &'s str {
        let taken;
        (taken, self.rest) = self.rest.split_at(length);
        taken
    }

    pub fn take_until(&mut self, stop: impl Fn(char) -> bool) -> &'s str {
        self.take(self.rest.find(stop).unwrap_or(self.rest.len()))
    }

    /// The inside of the comment that begins here, if one does. Comments nest.
    pub fn comment(&mut self) -> Result<Option<&'s str>> {
        if !self.rest.starts_with('[') {
            return Ok(None);
        }
        let mut depth = 0usize;
        for at in memchr2_iter(b'[', b']', self.rest.as_bytes()) {
            depth = if self.rest.as_bytes()[at] == b'[' { depth + 1 } else { depth - 1 };
            if depth == 0 {
                return Ok(Some(&self.take(at + 1)[1..at]));
            }
        }
        Err(self.source.error_at(self.rest, "this comment is never closed; add its ']'"))
    }

    /// Pass blanks and comments, and look at the character after them.
    pub fn peek(&mut self) -> Result<Option<char>> {
        loop {
            self.rest = self.rest.trim_start();
            if self.comment()?.is_none() {
                return Ok(self.rest.chars().next());
            }
        }
    }

    /// Pass `symbol` if it comes next.
    pub fn eat(&mut self, symbol: char) -> Result<bool> {
        let found = self.peek()? == Some(symbol);
        self.take(if found { symbol.len_utf8() } else { 0 });
        Ok(found)
    }

    /// The quoted word that begins here, if one does. A doubled quote stands for itself.
    pub fn quoted(&mut self) -> Result<Option<Word<'s>>> {
        let Some(quote) = ["'", "\""].into_iter().find(|quote| self.rest.starts_with(quote)) else {
            return Ok(None);
        };
        let mut end = 0;
        while self.rest[end..].starts_with(quote) {
            let Some(length) = self.rest[end + 1..].find(quote) else {
                let message = format!("this quote is never closed; add the closing {quote}");
                return Err(self.source.error_at(self.rest, message));
            };
            end += length + 2;
        }
        let place = self.take(end);
        let text = place[1..end - 1].replace(&quote.repeat(2), quote);
        Ok(Some(Word { text: text.into(), place }))
    }

    /// The next word. Each of `symbols` ends a bare word and is a word by itself.
    pub fn word(&mut self, symbols: &str) -> Result<Option<Word<'s>>> {
        self.source.keep_item()?;
        let Some(first) = self.peek()? else { return Ok(None) };
        if let Some(word) = self.quoted()? {
            return Ok(Some(word));
        }
        Ok(Some(Word::bare(if symbols.contains(first) {
            self.take(first.len_utf8())
        } else {
            self.take_until(|c| c.is_whitespace() || c == '[' || symbols.contains(c))
        })))
    }

    pub fn words(mut self, symbols: &str) -> Result<Vec<Word<'s>>> {
        std::iter::from_fn(|| self.word(symbols).transpose()).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::source::parsed;

    fn words(text: &str) -> Result<Vec<String>> {
        parsed(text, |source| {
            let words = Scanner::new(source, source.text()).words("=")?;
            Ok(words.into_iter().map(|word| word.text.into()).collect())
        })
    }

    #[test]
    fn quotes_hide_comments_and_comments_hide_quotes() {
        let found = words("a=b[it's [nested]]'c [d]' 'O''Neil' '' don't \"x y\"").unwrap();
        assert_eq!(found, ["a", "=", "b", "c [d]", "O'Neil", "", "don't", "x y"]);
    }

    #[test]
    fn what_is_never_closed_is_reported_where_it_opens() {
        assert!(words("a [b [c]").unwrap_err().to_string().contains("column 3: this comment"));
        assert!(words("a 'b''").unwrap_err().to_string().contains("column 3: this quote"));
    }
}
