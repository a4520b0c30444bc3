//! Regexes in RE2's syntax, which must match the whole of a topic's name.

use std::error::Error;
use std::iter::successors;

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson;
use regex_automata::util::syntax;
use regex_automata::{Anchored, Input};

const MAX_PATTERN_BYTES: usize = 16 << 10;
/// Folding the case of one Unicode class can take milliseconds, and comes before the size is checked.
const MAX_UNICODE_PATTERN_BYTES: usize = 128;
const MAX_COMPILED_BYTES: usize = 1 << 20;
/// Working out states is all that takes time, so their size is a measure of it.
const STATE_BYTES: usize = 1 << 20;

pub(crate) struct Pattern {
    automaton: DFA,
    states: Cache,
}

impl Pattern {
    pub(crate) fn compile(text: &str) -> Result<Self, String> {
        if text.len() > MAX_PATTERN_BYTES {
            return Err(format!("it is longer than {MAX_PATTERN_BYTES} bytes"));
        }
        let (is_short, text) = (text.len() <= MAX_UNICODE_PATTERN_BYTES, translate(text)?);
        // Names are ASCII, so Unicode's large tables are of use only to a pattern that cannot do without them.
        let build =
            |text: &str| build(text, false).or_else(|error| if is_short { build(text, true) } else { Err(error) });
        // On its own first, lest its parentheses pair with ours.
        let automaton = build(&text).and_then(|_| build(&format!("(?:{text})$")))?;
        Ok(Self { states: automaton.create_cache(), automaton })
    }

    pub(crate) fn matches(&mut self, name: &str) -> bool {
        let found = self.automaton.try_search_fwd(&mut self.states, &Input::new(name).anchored(Anchored::Yes));
        matches!(found, Ok(Some(_)))
    }

    /// Whether it has had its share of the shard's time. Usual patterns never have.
    pub(crate) fn is_spent(&self) -> bool {
        self.states.clear_count() > 0
    }
}

fn build(text: &str, unicode: bool) -> Result<DFA, String> {
    let built = DFA::builder()
        .syntax(syntax::Config::new().unicode(unicode).utf8(false))
        .thompson(thompson::Config::new().utf8(false).nfa_size_limit(Some(MAX_COMPILED_BYTES)))
        .configure(
            DFA::config().cache_capacity(STATE_BYTES).skip_cache_capacity_check(true).unicode_word_boundary(true),
        )
        .build(text);
    built.map_err(|error| {
        let cause =
            successors(Some(&error as &dyn Error), |error| (*error).source()).last().unwrap_or(&error).to_string();
        cause.lines().last().unwrap_or_default().trim_start_matches("error: ").to_owned()
    })
}

/// Escapes what RE2 takes literally and our parser does not, and refuses the flags that RE2 lacks.
fn translate(pattern: &str) -> Result<String, String> {
    let (mut out, mut rest, mut in_class) = (String::new(), pattern, false);
    while let Some(first) = rest.chars().next() {
        let through = |end: &str| rest.find(end).map(|at| at + end.len());
        let mut len = first.len_utf8();
        let mut literal = None;
        match (first, rest[len..].chars().next()) {
            ('\\', Some('Q')) => {
                len = through(r"\E").unwrap_or(rest.len());
                literal = Some(rest[2..len].strip_suffix(r"\E").unwrap_or(&rest[2..len]));
            }
            ('\\', Some('<' | '>')) => (len, literal) = (2, Some(&rest[1..2])),
            ('\\', Some('p' | 'P' | 'x')) if rest[2..].starts_with('{') => len = through("}").unwrap_or(rest.len()),
            ('\\', Some(escaped)) => len += escaped.len_utf8(),
            ('[', _) if !in_class => {
                in_class = true;
                len = ["[^]", "[]", "["].iter().find(|start| rest.starts_with(**start)).map_or(1, |start| start.len());
            }
            ('[', Some(':')) if rest.contains(":]") => len = through(":]").unwrap_or(len),
            (']', _) => in_class = false,
            ('[' | '&' | '~' | '(', _) if in_class => literal = Some(&rest[..1]),
            ('(', Some('?'))
                if rest[2..].trim_start_matches(['i', 'm', 's', 'U', '-']).starts_with(['u', 'x', 'R']) =>
            {
                return Err("the only flags are i, m, s and U".into());
            }
            ('-', _) if in_class && [r"\w", r"\d", r"\s", "-"].iter().any(|it| out.ends_with(it)) => {
                literal = Some("-")
            }
            ('{', _) if !in_class && !is_repetition(&rest[1..]) => literal = Some("{"),
            _ => {}
        }
        out += &literal.map_or_else(|| rest[..len].to_owned(), regex::escape);
        rest = &rest[len..];
    }
    Ok(out)
}

fn is_repetition(after_brace: &str) -> bool {
    let is_digit = |letter: char| letter.is_ascii_digit();
    let rest = after_brace.trim_start_matches(is_digit);
    rest.len() < after_brace.len()
        && rest.strip_prefix(',').unwrap_or(rest).trim_start_matches(is_digit).starts_with('}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_mean_what_they_do_in_re2() {
        for (pattern, matching, other) in [
            ("a|ab", "ab", "abc"),
            ("(^a.*?)|(^b$)", "abc", "cab"),
            (r"\Qa.b\E.*", "a.b-1", "axb-1"),
            (r"x\Qa.", "xa.", "xab"),
            (r"[\w-.]{1,200}", "a-b.c", ""),
            (r"[a[b&&c]+", "abc", "d"),
            (r"[]a]{2}|b{|\<", "aa", "b"),
            (r"(?i)\p{Lu}[[:digit:]]", "a1", "1a"),
            (r"[^é]\x{61}", "ba", "b"),
            (r"(?P<x>a)(?i-s:[(?x])", "aX", "Ax"),
        ] {
            let mut regex = Pattern::compile(pattern).unwrap();
            assert!(regex.matches(matching) && !regex.matches(other), "{pattern}");
        }
    }

    #[test]
    fn only_a_short_pattern_gets_unicode() {
        let fill = |piece: &str| piece.repeat(MAX_UNICODE_PATTERN_BYTES / piece.len());
        assert!(Pattern::compile(&fill(r"\p{Zl}")).is_ok());
        for pattern in [fill(r"\p{Zl}") + r"\p{Zl}", "(?u)a".into(), "(?iu:a)".into(), "(?x)( ?u)a".into()] {
            assert!(Pattern::compile(&pattern).is_err(), "{pattern}");
        }
    }

    #[test]
    fn bad_and_large_patterns_are_refused() {
        for pattern in ["(", "a)(b", "(?=a)", r"(a)\1", "\\", r"\p{", "[[:", "(a{1000}){1000}", &"a".repeat(16_385)] {
            assert!(Pattern::compile(pattern).is_err_and(|why| why.len() < 100), "{pattern}");
        }
    }
}
