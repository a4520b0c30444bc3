//! Renders the table as the reference part of `docs/settings.md`.

use super::table::{self, Family, Setting, Support};

/// Every setting, as Markdown.
pub fn reference_tables() -> String {
    let node = table::of_node().map(|setting| setting_row(setting, None));
    let live = table::LIVE.iter().map(|setting| setting_row(setting, None));
    let topic = table::TOPIC.iter().map(|setting| {
        let fallbacks: Vec<&str> = setting.fallbacks().iter().map(|fallback| fallback.name).collect();
        setting_row(setting, Some(code(&fallbacks)))
    });
    let families = table::FAMILIES.iter().map(|Family { names, support, meaning }| {
        let reason = if let Support::Refused(reason) = support { format!(" But {reason}.") } else { String::new() };
        vec![code(names), effect(*support).to_owned(), format!("{meaning}{reason}")]
    });
    [
        section("Node settings", &["Name", "Value", "Default", "Effect", "Meaning"], node),
        section("Node settings that only clients make", &["Name", "Value", "Default", "Effect", "Meaning"], live),
        section("Topic settings", &["Name", "Node default", "Value", "Default", "Effect", "Meaning"], topic),
        section("Other Kafka settings", &["Names", "Effect", "Meaning"], families),
    ]
    .concat()
}

fn section(title: &str, header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let rows: String = rows.map(|cells| format!("| {} |\n", cells.join(" | "))).collect();
    format!("\n## {title}\n\n| {} |\n|{}\n{rows}", header.join(" | "), "---|".repeat(header.len()))
}

fn setting_row(setting: &Setting, fallbacks: Option<String>) -> Vec<String> {
    let default = code(setting.default.filter(|default| !default.is_empty()).as_slice());
    let rest = [setting.kind.expected(), default, effect(setting.support).to_owned(), setting.meaning.to_owned()];
    [code(&[setting.name])].into_iter().chain(fallbacks).chain(rest).collect()
}

fn code(names: &[&str]) -> String {
    names.iter().map(|name| format!("`{name}`")).collect::<Vec<_>>().join(", ")
}

fn effect(support: Support) -> &'static str {
    match support {
        Support::Works => "works",
        Support::Pending => "not acted on",
        Support::NoMeaning => "no meaning",
        Support::Refused(_) => "stops the start",
    }
}
