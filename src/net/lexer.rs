//! Cuts a net's text into tokens.

use super::source::{NetError, Span};

pub(super) const MAX_WORD_BYTES: usize = 1024;

#[derive(Clone, PartialEq)]
pub(super) enum Token {
    /// A name, number or range. The parameter that receives it decides which.
    Word(String),
    Quoted(String),
    /// One of `()[],=`.
    Mark(char),
    LineEnd,
    End,
}

/// Punctuation that word processors and input methods put in place of ASCII.
const LOOKALIKES: [(char, char); 10] = [
    ('“', '"'),
    ('”', '"'),
    ('‘', '\''),
    ('’', '\''),
    ('（', '('),
    ('）', ')'),
    ('【', '['),
    ('】', ']'),
    ('，', ','),
    ('＝', '='),
];

/// Whether `c` may stand in a name without quotes.
pub(super) fn is_word_char(c: char) -> bool {
    !(c.is_whitespace()
        || c.is_control()
        || matches!(c, '(' | ')' | '[' | ']' | ',' | '=' | '#' | '"' | '\'' | '\u{feff}')
        || LOOKALIKES.iter().any(|&(lookalike, _)| lookalike == c))
}

pub(super) struct Lexer<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Lexer<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, at: 0 }
    }

    pub fn token(&mut self) -> Result<(Token, Span), NetError> {
        self.skip(|c| !is_line_end(c) && (c.is_whitespace() || c == '\u{feff}'));
        if self.text[self.at..].starts_with('#') {
            self.skip(|c| !is_line_end(c));
        }
        let start = self.at;
        let token = match self.bump() {
            None => Token::End,
            Some(c) if is_line_end(c) => Token::LineEnd,
            Some(mark @ ('(' | ')' | '[' | ']' | ',' | '=')) => Token::Mark(mark),
            Some(quote @ ('"' | '\'')) => Token::Quoted(self.quoted(quote, start)?),
            Some(c) if is_word_char(c) => {
                self.skip(is_word_char);
                Token::Word(self.text[start..self.at].to_owned())
            }
            Some(c) => return Err(self.since(start).error(stray(c))),
        };
        if matches!(&token, Token::Word(text) | Token::Quoted(text) if text.len() > MAX_WORD_BYTES) {
            return Err(self
                .since(start)
                .error(format!("a name may be at most {MAX_WORD_BYTES} bytes long")));
        }
        Ok((token, self.since(start)))
    }

    /// Whether only spaces stand before `span` on its line.
    pub fn starts_line(&self, span: Span) -> bool {
        self.text[..span.start].trim_end_matches([' ', '\t']).ends_with(is_line_end)
    }

    fn quoted(&mut self, quote: char, start: usize) -> Result<String, NetError> {
        let mut text = String::new();
        loop {
            let at = self.at;
            match self.bump() {
                Some(c) if c == quote => return Ok(text),
                Some('\\') => text.push(self.escape().ok_or_else(|| {
                    self.since(at).error(r#"the escapes are \t, \n, \r, \", \', \\ and \u{1f}"#)
                })?),
                Some(c) if !is_line_end(c) => text.push(c),
                _ => return Err(self.since(start).error("this quote is not closed on its line")),
            }
        }
    }

    fn escape(&mut self) -> Option<char> {
        match self.bump()? {
            't' => Some('\t'),
            'n' => Some('\n'),
            'r' => Some('\r'),
            c @ ('\\' | '"' | '\'') => Some(c),
            'u' if self.bump()? == '{' => {
                let start = self.at;
                self.skip(|c| c.is_ascii_hexdigit());
                let code = u32::from_str_radix(&self.text[start..self.at], 16).ok()?;
                char::from_u32(code).filter(|_| self.bump() == Some('}'))
            }
            _ => None,
        }
    }

    fn bump(&mut self) -> Option<char> {
        self.text[self.at..].chars().next().inspect(|c| self.at += c.len_utf8())
    }

    fn skip(&mut self, matches: impl Fn(char) -> bool) {
        self.at = self.text.len() - self.text[self.at..].trim_start_matches(matches).len();
    }

    fn since(&self, start: usize) -> Span {
        Span { start, end: self.at }
    }
}

fn is_line_end(c: char) -> bool {
    matches!(c, '\n' | '\r')
}

fn stray(c: char) -> String {
    match LOOKALIKES.iter().find(|&&(lookalike, _)| lookalike == c) {
        Some((_, plain)) => format!("write the plain `{plain}` in place of `{c}`, or put the name in quotes"),
        None if c == '\0' => "a zero byte is not text; save the net as UTF-8".into(),
        None => format!("the control character {c:?} may stand only inside quotes"),
    }
}
