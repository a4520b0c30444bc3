//! Java's `matches` and `replaceAll`, on the `regex` crate.

use regex::{Captures, Regex};

pub(crate) struct Substitution {
    whole: Regex,
    anywhere: Regex,
    /// In the syntax of [`Captures::expand`].
    template: String,
}

impl Substitution {
    pub(crate) fn new(pattern: &str, replacement: &str) -> Result<Self, String> {
        let compile = |translated: &str| {
            Regex::new(translated).map_err(|error| {
                let error = error.to_string();
                let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
                format!("the pattern `{pattern}` cannot be compiled ({cause}); rewrite it for Rust's regex syntax")
            })
        };
        let translated = translate_pattern(pattern);
        let anywhere = compile(&translated)?;
        let template = translate_replacement(replacement, &anywhere).ok_or_else(|| {
            format!("a $ in the replacement `{replacement}` names no group; write \\$ for a dollar sign")
        })?;
        Ok(Self { whole: compile(&format!(r"\A(?:{translated})\z"))?, anywhere, template })
    }

    /// `None` unless the pattern matches all of `text`.
    pub(crate) fn apply(&self, text: &str) -> Option<String> {
        if !self.whole.is_match(text) {
            return None;
        }
        // Not `replace_all`: Java also replaces an empty match that directly follows another match.
        let (mut replaced, mut copied, mut from) = (String::new(), 0, 0);
        while from <= text.len()
            && let Some(groups) = self.anywhere.captures_at(text, from)
        {
            let found = groups.get(0)?;
            replaced.push_str(&text[copied..found.start()]);
            groups.expand(&self.template, &mut replaced);
            copied = found.end();
            from = copied + if found.is_empty() { text[copied..].chars().next().map_or(1, char::len_utf8) } else { 0 };
        }
        Some(replaced + &text[copied..])
    }
}

/// Java's shorthand classes hold only ASCII, and a wider one could map a name that Kafka refuses.
fn translate_pattern(pattern: &str) -> String {
    let escapes =
        r"\\(?:([pP])\{(Alnum|Alpha|Blank|Cntrl|Digit|Graph|Lower|Print|Punct|Space|Upper|XDigit)\}|Q(.*?)(?:\\E|$)|.)";
    let translate = |escape: &Captures<'_>| match (&escape[0], escape.get(2), escape.get(3)) {
        (_, Some(class), _) => {
            format!("[[:{}{}:]]", if &escape[1] == "P" { "^" } else { "" }, class.as_str().to_lowercase())
        }
        (_, _, Some(quoted)) => regex::escape(quoted.as_str()),
        (r"\d", ..) => "[[:digit:]]".into(),
        (r"\D", ..) => "[[:^digit:]]".into(),
        (r"\s", ..) => "[[:space:]]".into(),
        (r"\S", ..) => "[[:^space:]]".into(),
        (r"\w", ..) => "[[:word:]]".into(),
        (r"\W", ..) => "[[:^word:]]".into(),
        (literal @ (r"\<" | r"\>"), ..) => literal[1..].into(),
        (other, ..) => other.into(),
    };
    Regex::new(escapes).expect("the pattern is valid").replace_all(pattern, translate).into_owned()
}

fn translate_replacement(replacement: &str, regex: &Regex) -> Option<String> {
    let mut template = String::new();
    let mut characters = replacement.chars().peekable();
    while let Some(character) = characters.next() {
        match character {
            '\\' => template += &characters.next()?.to_string().replace('$', "$$"),
            '$' if characters.next_if_eq(&'{').is_some() => {
                let name: String = characters.by_ref().take_while(|&next| next != '}').collect();
                regex.capture_names().flatten().find(|&known| known == name)?;
                template += &format!("${{{name}}}");
            }
            '$' => {
                let exists = |group: u32| (group as usize) < regex.captures_len();
                let mut group = characters.next()?.to_digit(10)?;
                // Further digits count only while they name a group.
                while let Some(longer) = characters.peek().and_then(|next| Some(group * 10 + next.to_digit(10)?))
                    && exists(longer)
                {
                    group = longer;
                    characters.next();
                }
                // Kafka keeps a reference to a missing group as text.
                template += &if exists(group) { format!("${{{group}}}") } else { format!("$${group}") };
            }
            _ => template.push(character),
        }
    }
    Some(template)
}
