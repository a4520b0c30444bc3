//! What a machine has, and what is to change.

use crate::root::Root;

/// Starts each file that we add, and is how we know it again.
const MARK: &str = "# Written by `quoll tune --apply`, and removed by `quoll tune --undo`.\n";

/// One thing to tune, on every CPU, drive or queue that has it.
pub struct Item {
    pub name: &'static str,
    /// What tuning it is good for or, if there are no steps, why it is passed over.
    pub why: &'static str,
    pub steps: Vec<Step>,
}

impl Item {
    pub fn is_untuned(&self) -> bool {
        self.steps.iter().any(Step::is_change)
    }

    pub(crate) fn actions(&self) -> impl Iterator<Item = (&str, &Action)> {
        self.steps.iter().filter_map(|step| Some((&*step.path, step.action.as_ref()?)))
    }
}

/// One file of an item. `current` and `wanted` are for people, and need not be the file's own text.
pub struct Step {
    /// Relative to the root.
    pub path: String,
    pub current: String,
    pub wanted: String,
    action: Option<Action>,
}

pub(crate) enum Action {
    /// Gives a kernel setting this value.
    Set(String),
    /// Writes a file of our own with this text.
    Add(&'static OwnFile, String),
}

impl Step {
    pub fn is_change(&self) -> bool {
        self.action.is_some()
    }

    pub(crate) fn keep(path: String, current: String) -> Self {
        Self { path, wanted: current.clone(), current, action: None }
    }

    pub(crate) fn set(path: String, current: String, wanted: String) -> Self {
        Self::set_as(path, current, wanted.clone(), wanted)
    }

    /// For a setting whose `value` means little to people.
    pub(crate) fn set_as(path: String, current: String, wanted: String, value: String) -> Self {
        let action = (current != wanted).then_some(Action::Set(value));
        Self { path, current, wanted, action }
    }

    /// Wants the first of `good`, unless the setting is one of the others. `None` if there is no such setting.
    pub(crate) fn one_of(root: &Root, path: String, good: &[&str]) -> Option<Self> {
        let current = root.value(&path)?;
        let wanted = if good.contains(&&*current) { current.clone() } else { (*good.first()?).to_owned() };
        Some(Self::set(path, current, wanted))
    }
}

/// A file of settings that we add beside the machine's own, which we never edit. So undoing it needs no record.
pub(crate) struct OwnFile {
    pub(crate) path: &'static str,
    /// The arguments of each `systemctl` that must follow.
    pub(crate) after_adding: &'static [&'static str],
    pub(crate) after_removing: &'static [&'static str],
}

impl OwnFile {
    pub(crate) fn is_present(&self, root: &Root) -> bool {
        root.text(self.path).is_some_and(|text| text.starts_with(MARK))
    }

    /// `without` and `with` tell people how things are, without the file and with it.
    pub(crate) fn step(&'static self, root: &Root, body: &str, without: &str, with: &str) -> Steps {
        let (path, text) = (self.path.to_owned(), format!("{MARK}{body}"));
        let current = match root.text(self.path) {
            Some(present) if present == text => return Ok(vec![Step::keep(path, with.to_owned())]),
            Some(present) if present.starts_with(MARK) => "out of date",
            None if !root.has(self.path) && root.place(self.path).is_ok() => without,
            _ => return Err("another file or a link is where ours would go"),
        };
        let action = Some(Action::Add(self, text));
        Ok(vec![Step { path, current: current.to_owned(), wanted: with.to_owned(), action }])
    }
}

/// An item's steps, or why it is passed over.
pub(crate) type Steps = Result<Vec<Step>, &'static str>;

/// Passes the item over for `reason` if there are no steps.
pub(crate) fn any(steps: impl IntoIterator<Item = Step>, reason: &'static str) -> Steps {
    let steps = Vec::from_iter(steps);
    if steps.is_empty() { Err(reason) } else { Ok(steps) }
}
