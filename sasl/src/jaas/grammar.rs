//! JAAS's grammar: sections of login modules, each with a flag and options.

use std::collections::{BTreeMap, VecDeque};

use super::lexer::{SyntaxError, Token, tokens};

const FLAGS: [&str; 4] = ["required", "requisite", "sufficient", "optional"];

pub(super) struct Module {
    pub(super) class: String,
    pub(super) line: usize,
    pub(super) options: BTreeMap<String, String>,
}

/// Of a `sasl.jaas.config` value.
pub(super) fn modules(text: &str) -> Result<Vec<Module>, SyntaxError> {
    let mut parser = Parser::new(text)?;
    let mut modules = Vec::new();
    while !parser.tokens.is_empty() {
        modules.push(parser.module("the class of a login module")?);
    }
    Ok(modules)
}

/// Of a JAAS file.
pub(super) fn sections(text: &str) -> Result<BTreeMap<String, Vec<Module>>, SyntaxError> {
    let mut parser = Parser::new(text)?;
    let mut sections = BTreeMap::new();
    while !parser.tokens.is_empty() {
        let name = parser.text("the name of a section")?;
        if sections.contains_key(&name) {
            return Err(parser.expected("a section name that has not been used yet"));
        }
        parser.require('{', "{ after the name of the section")?;
        let mut modules = Vec::new();
        while !parser.skip('}') {
            modules.push(parser.module("the class of a login module, or } to end the section")?);
        }
        parser.skip(';');
        sections.insert(name, modules);
    }
    Ok(sections)
}

struct Parser {
    tokens: VecDeque<(usize, Token)>,
    /// Of the token taken last.
    line: usize,
}

impl Parser {
    fn new(text: &str) -> Result<Self, SyntaxError> {
        Ok(Self { tokens: tokens(text)?.into(), line: 1 })
    }

    fn module(&mut self, expected: &'static str) -> Result<Module, SyntaxError> {
        let mut module = Module { class: self.text(expected)?, line: self.line, options: BTreeMap::new() };
        let a_flag = "required, requisite, sufficient or optional after the class of the login module";
        if !FLAGS.contains(&self.text(a_flag)?.to_ascii_lowercase().as_str()) {
            return Err(self.expected(a_flag));
        }
        while !self.skip(';') {
            let key = self.text("an option, or ; to end the login module")?;
            self.require('=', "= after the name of an option, or ; before the next login module")?;
            module.options.insert(key, self.text("the value of an option")?);
        }
        Ok(module)
    }

    fn take(&mut self) -> Option<Token> {
        let (line, token) = self.tokens.pop_front()?;
        self.line = line;
        Some(token)
    }

    fn text(&mut self, expected: &'static str) -> Result<String, SyntaxError> {
        match self.take() {
            Some(Token::Text(text)) => Ok(text),
            _ => Err(self.expected(expected)),
        }
    }

    fn skip(&mut self, punctuation: char) -> bool {
        matches!(self.tokens.front(), Some((_, Token::Punctuation(next))) if *next == punctuation)
            && self.take().is_some()
    }

    fn require(&mut self, punctuation: char, expected: &'static str) -> Result<(), SyntaxError> {
        if self.skip(punctuation) { Ok(()) } else { Err(self.expected(expected)) }
    }

    fn expected(&self, expected: &'static str) -> SyntaxError {
        SyntaxError { line: self.line, expected }
    }
}
