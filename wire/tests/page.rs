//! Keeps the table of `docs/api-versions.md` in step with the code.

use std::{env, fs};

use quoll_wire::api::{Api, SERVED};

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/api-versions.md");
const COMMAND: &str = "QUOLL_REWRITE=1 cargo test -p quoll-wire --test page";

fn row(&Api { key, advertised_min: min, max, .. }: &Api) -> String {
    let versions = if min == max { min.to_string() } else { format!("{min} to {max}") };
    format!("| {} | {key:?} | {versions} |\n", key as i16)
}

#[test]
fn the_page_of_versions_is_current() {
    let marker = format!("<!-- The rest is generated from wire/src/api by `{COMMAND}`. -->\n");
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(&marker).unwrap_or_else(|| panic!("docs/api-versions.md lacks {marker}"));
    let current = format!(
        "{prose}{marker}\n| Key | API | Versions |\n|---|---|---|\n{}",
        String::from_iter(SERVED.iter().map(row))
    );
    if env::var_os("QUOLL_REWRITE").is_some() {
        fs::write(PAGE, &current).unwrap();
    }
    assert!(
        fs::read_to_string(PAGE).unwrap() == current,
        "docs/api-versions.md is stale; regenerate it with `{COMMAND}`"
    );
}
