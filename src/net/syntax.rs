//! The grammar: statements, calls, lists and ranges. Knows nothing of what a call means.

use super::lexer::{Lexer, Token};
use super::names::Range;
use super::source::{MAX_TEXT_BYTES, NetError, Span};

const MAX_NESTING: usize = 64;
/// Names, numbers, lists and calls in one net, with its ranges written out.
const MAX_ITEMS: usize = 1_000_000;

/// `name = value`, or a value alone: a statement, or an argument of a call.
pub(super) struct Item {
    pub name: Option<(String, Span)>,
    pub value: Expr,
}

pub(super) struct Expr {
    pub form: Form,
    /// For a call, its name.
    pub span: Span,
}

pub(super) enum Form {
    Atom(String),
    /// Also a range outside a list. A range inside a list is spliced into it.
    List(Vec<Expr>),
    Call(String, Vec<Item>),
}

pub(super) fn parse(text: &str) -> Result<Vec<Item>, NetError> {
    let mut lexer = Lexer::new(text);
    let (token, span) = lexer.token()?;
    let mut parser = NetParser { lexer, token, span, open: Vec::new(), items: 0, range_bytes: 0 };
    let mut statements = Vec::new();
    loop {
        match parser.token {
            Token::End => return Ok(statements),
            Token::LineEnd => parser.advance()?,
            _ => {
                statements.push(parser.item()?);
                if !matches!(parser.token, Token::LineEnd | Token::End) {
                    return Err(parser.expected("the end of the line"));
                }
            }
        }
    }
}

struct NetParser<'a> {
    lexer: Lexer<'a>,
    token: Token,
    span: Span,
    /// The brackets that are not closed yet. Inside one, line ends are spaces.
    open: Vec<(char, Span)>,
    items: usize,
    range_bytes: usize,
}

impl NetParser<'_> {
    fn item(&mut self) -> Result<Item, NetError> {
        let first = self.expr()?;
        match first.form {
            Form::Atom(name) if self.token == Token::Mark('=') => {
                self.advance()?;
                Ok(Item { name: Some((name, first.span)), value: self.expr()? })
            }
            _ => Ok(Item { name: None, value: first }),
        }
    }

    fn expr(&mut self) -> Result<Expr, NetError> {
        let span = self.span;
        self.count(1, span)?;
        let form = match &self.token {
            Token::Mark('[') => Form::List(self.list()?),
            Token::Quoted(text) => {
                let text = text.clone();
                self.advance()?;
                Form::Atom(text)
            }
            Token::Word(word) => {
                let word = word.clone();
                self.advance()?;
                if self.token == Token::Mark('(') {
                    Form::Call(word, self.bracketed('(', ')', Self::item)?)
                } else {
                    self.word(word, span)?
                }
            }
            _ => return Err(self.expected("a name, a number, a list or a call")),
        };
        Ok(Expr { form, span })
    }

    fn word(&mut self, word: String, span: Span) -> Result<Form, NetError> {
        let Some(range) = Range::parse(&word).map_err(|message| span.error(message))? else {
            return Ok(Form::Atom(word));
        };
        self.count(range.len(), span)?;
        self.range_bytes += range.len() * word.len().div_ceil(2);
        if self.range_bytes > MAX_TEXT_BYTES {
            let limit = MAX_TEXT_BYTES >> 20;
            return Err(
                span.error(format!("written out, a net's ranges may hold at most {limit} MiB of text"))
            );
        }
        Ok(Form::List(range.names().map(|name| Expr { form: Form::Atom(name), span }).collect()))
    }

    fn list(&mut self) -> Result<Vec<Expr>, NetError> {
        let mut items = Vec::new();
        self.bracketed('[', ']', |parser| {
            let is_word = matches!(parser.token, Token::Word(_));
            match parser.expr()? {
                Expr { form: Form::List(range), .. } if is_word => items.extend(range),
                item => items.push(item),
            }
            Ok(())
        })?;
        Ok(items)
    }

    fn bracketed<T>(
        &mut self,
        open: char,
        close: char,
        mut element: impl FnMut(&mut Self) -> Result<T, NetError>,
    ) -> Result<Vec<T>, NetError> {
        if self.open.len() == MAX_NESTING {
            let message = format!("brackets may nest at most {MAX_NESTING} deep; name the inner calls");
            return Err(self.span.error(message));
        }
        self.open.push((open, self.span));
        self.advance()?;
        let mut elements = Vec::new();
        while self.token != Token::Mark(close) {
            elements.push(element(self)?);
            if self.token == Token::Mark(',') {
                self.advance()?;
            } else if self.token != Token::Mark(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        self.open.pop();
        self.advance()?;
        Ok(elements)
    }

    fn advance(&mut self) -> Result<(), NetError> {
        loop {
            (self.token, self.span) = self.lexer.token()?;
            if self.token != Token::LineEnd || self.open.is_empty() {
                return Ok(());
            }
        }
    }

    fn count(&mut self, items: usize, span: Span) -> Result<(), NetError> {
        self.items += items;
        if self.items > MAX_ITEMS {
            return Err(span.error(format!("a net may hold at most {MAX_ITEMS} names and numbers")));
        }
        Ok(())
    }

    fn expected(&self, what: &str) -> NetError {
        let hint = match (&self.token, self.open.last()) {
            (Token::End, Some((open, span))) => {
                return span.error(format!("this `{open}` is never closed"));
            }
            (Token::Word(word), _) if word.starts_with(['+', '*']) => "; for arithmetic, use add and mul",
            (Token::Word(_), Some(_)) if self.lexer.starts_line(self.span) => {
                "; a bracket or a comma is missing at the end of an earlier line"
            }
            (Token::Word(_), Some(_)) => "; a name with spaces needs quotes",
            _ => "",
        };
        self.span.error(format!("expected {what}{hint}"))
    }
}
