//! Kafka's `ssl.principal.mapping.rules`.

use regex::Regex;

use crate::error::Error;
use crate::java_regex::Substitution;

const SETTING: &str = "ssl.principal.mapping.rules";
const FIRST_RULE: &str =
    r"^(?:DEFAULT|RULE:(?<pattern>(?:\\.|[^\\/])*)/(?<replacement>(?:\\.|[^\\/])*)/(?<case>[LU]?))\s*(?:,|$)";

/// Turns a certificate's subject into a user name.
pub struct PrincipalRules(Vec<Rule>);

enum Rule {
    Default,
    Substitute(Substitution, fn(&str) -> String),
}

impl PrincipalRules {
    /// No rules at all mean `DEFAULT`.
    pub fn parse(rules: &str) -> Result<Self, Error> {
        let first_rule = Regex::new(FIRST_RULE).expect("the pattern is valid");
        let is_separator = |character: char| character == ',' || character.is_whitespace();
        let mut parsed = Vec::new();
        let mut rest = rules.trim_start_matches(is_separator);
        while !rest.is_empty() {
            let rule = first_rule.captures(rest).ok_or_else(|| {
                Error::new(SETTING, format!("`{rest}` is not a rule; write DEFAULT or RULE:pattern/replacement/[LU]"))
            })?;
            parsed.push(match rule.name("pattern") {
                None => Rule::Default,
                Some(pattern) => Rule::Substitute(
                    Substitution::new(pattern.as_str(), &rule["replacement"]).map_err(|it| Error::new(SETTING, it))?,
                    match &rule["case"] {
                        "L" => str::to_lowercase,
                        "U" => str::to_uppercase,
                        _ => str::to_owned,
                    },
                ),
            });
            rest = rest[rule[0].len()..].trim_start_matches(is_separator);
        }
        if parsed.is_empty() {
            parsed.push(Rule::Default);
        }
        Ok(Self(parsed))
    }

    /// The result of the first rule that matches the whole name.
    pub fn apply(&self, name: &str) -> Option<String> {
        self.0.iter().find_map(|rule| match rule {
            Rule::Default => Some(name.to_owned()),
            Rule::Substitute(substitution, set_case) => substitution.apply(name).map(|user| set_case(&user)),
        })
    }
}
