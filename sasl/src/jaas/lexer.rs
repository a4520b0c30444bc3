//! Splits JAAS text into tokens, with the comments and escapes of Java's `StreamTokenizer`.

use std::iter::Peekable;
use std::str::Chars;

const PUNCTUATION: [char; 4] = ['{', '}', '=', ';'];
const QUOTES: [char; 2] = ['"', '\''];

/// Never holds any of the text, which is full of passwords.
#[derive(Debug, thiserror::Error)]
#[error("line {line}: expected {expected}")]
pub(super) struct SyntaxError {
    pub(super) line: usize,
    pub(super) expected: &'static str,
}

pub(super) enum Token {
    /// A word or a quoted string.
    Text(String),
    Punctuation(char),
}

/// Each token with its line.
pub(super) fn tokens(text: &str) -> Result<Vec<(usize, Token)>, SyntaxError> {
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
    let (mut rest, mut line, mut tokens) = (text.as_str(), 1, Vec::new());
    while let Some(first) = rest.chars().next() {
        let unclosed = |expected| SyntaxError { line, expected };
        let after_first = &rest[first.len_utf8()..];
        let after = if is_blank(first) {
            after_first
        } else if rest.starts_with("//") {
            rest.trim_start_matches(|c| c != '\n')
        } else if let Some(comment) = rest.strip_prefix("/*") {
            comment.split_once("*/").ok_or(unclosed("*/ to close the comment"))?.1
        } else if PUNCTUATION.contains(&first) {
            tokens.push((line, Token::Punctuation(first)));
            after_first
        } else if QUOTES.contains(&first) {
            let (inside, after) = split_at_quote(after_first, first).ok_or(unclosed("a closing quote"))?;
            tokens.push((line, Token::Text(unescape(inside))));
            after
        } else {
            let end = rest.char_indices().map(|(at, _)| at).find(|&at| ends_word(&rest[at..]));
            let (word, after) = rest.split_at(end.unwrap_or(rest.len()));
            tokens.push((line, Token::Text(word.to_owned())));
            after
        };
        line += rest[..rest.len() - after.len()].matches('\n').count();
        rest = after;
    }
    Ok(tokens)
}

fn is_blank(c: char) -> bool {
    c <= ' '
}

fn ends_word(rest: &str) -> bool {
    rest.starts_with(|c| is_blank(c) || PUNCTUATION.contains(&c) || QUOTES.contains(&c))
        || rest.starts_with("//")
        || rest.starts_with("/*")
}

/// Around the closing quote, if it comes before the line ends.
fn split_at_quote(text: &str, quote: char) -> Option<(&str, &str)> {
    let mut chars = text.char_indices();
    loop {
        match chars.next()? {
            (_, '\n') => return None,
            (_, '\\') => _ = chars.next(),
            (at, c) if c == quote => return Some((&text[..at], &text[at + 1..])),
            _ => {}
        }
    }
}

fn unescape(text: &str) -> String {
    let (mut chars, mut plain) = (text.chars().peekable(), String::new());
    while let Some(c) = chars.next() {
        plain.extend(if c == '\\' { escaped(&mut chars) } else { Some(c) });
    }
    plain
}

fn escaped(chars: &mut Peekable<Chars>) -> Option<char> {
    Some(match chars.next()? {
        'a' => '\x07',
        'b' => '\x08',
        'f' => '\x0c',
        'n' => '\n',
        'r' => '\r',
        't' => '\t',
        'v' => '\x0b',
        first @ '0'..='7' => {
            let max_digits = if first <= '3' { 3 } else { 2 };
            let mut code = first.to_digit(8)?;
            for _ in 1..max_digits {
                let Some(digit) = chars.next_if(|c| c.is_digit(8)) else { break };
                code = code * 8 + digit.to_digit(8)?;
            }
            char::from_u32(code)?
        }
        other => other,
    })
}
