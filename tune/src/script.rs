//! The changes as a POSIX shell script, which calls the helpers in `script.sh`.

use std::io;

use crate::plan::{Action, Item};
use crate::record;
use crate::root::Root;

const HELPERS: &str = include_str!("script.sh");

/// A script with the effect of `apply`, down to its record of old values.
pub fn script(root: &Root, items: &[Item]) -> io::Result<String> {
    let folder = root.folder().to_str().ok_or_else(|| io::Error::other("the root's name is not UTF-8"))?;
    root.place(record::FILE)?;
    let mut script = HELPERS.replacen("root=''", &format!("root={}", quote(folder.trim_end_matches('/'))), 1);
    for item in items.iter().filter(|item| item.is_untuned()) {
        script += &format!("\n# {}: {}\n", item.name, item.why);
        script.extend(item.actions().map(|(path, action)| command(&quote(path), action)));
    }
    Ok(script)
}

fn command(path: &str, action: &Action) -> String {
    match action {
        Action::Set(value) => format!("set_value {path} {}\n", quote(value)),
        Action::Add(file, text) => {
            let then: String = file.after_adding.iter().map(|words| format!(" &&\n    tell_systemd {words}")).collect();
            format!("{{ add_file {path} {}{then}; }} ||\n    take_back {path}\n", quote(text))
        }
    }
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
