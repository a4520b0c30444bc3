//! Keeps the tables of `docs/settings.md` in step with the code.

use std::{env, fs};

use quoll_core::settings::reference_tables;

const PAGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/settings.md");
const COMMAND: &str = "QUOLL_REWRITE=1 cargo test -p quoll-core --test settings";

#[test]
fn the_reference_page_is_current() {
    let marker = format!("<!-- The rest is generated from core/src/settings/table by `{COMMAND}`. -->\n");
    let page = fs::read_to_string(PAGE).unwrap();
    let (prose, _) = page.split_once(&marker).unwrap_or_else(|| panic!("docs/settings.md lacks {marker}"));
    if env::var_os("QUOLL_REWRITE").is_some() {
        fs::write(PAGE, [prose, &marker, &reference_tables()].concat()).unwrap();
    }
    let is_current = fs::read_to_string(PAGE).unwrap() == [prose, &marker, &reference_tables()].concat();
    assert!(is_current, "docs/settings.md is stale; regenerate it with `{COMMAND}`");
}
