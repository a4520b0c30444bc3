//! A schema reduced to one version, so that walking a message tests no versions and skips each run of numbers at once.

use super::{Kind, Schema};

#[derive(Debug, Default)]
pub(crate) struct Plan(pub(super) Vec<Step>);

#[derive(Debug)]
pub(super) enum Step {
    Skip(usize),
    /// A length, and that many bytes.
    Sized(Prefix),
    Array {
        name: &'static str,
        count: Prefix,
        element: Plan,
    },
    Optional(Plan),
    /// The tagged fields that end a struct, with those that the codec knows.
    Tags(Vec<(u32, Plan)>),
}

/// How a length or a count is written.
#[derive(Clone, Copy, Debug)]
pub(super) enum Prefix {
    I16,
    I32,
    Compact,
}

#[derive(Clone, Copy)]
struct Version {
    number: i16,
    is_flexible: bool,
}

impl Version {
    fn prefix(self, classic: Prefix) -> Prefix {
        if self.is_flexible { Prefix::Compact } else { classic }
    }
}

impl Plan {
    pub(crate) fn new(schema: Schema, version: i16, is_flexible: bool) -> Self {
        Self::of("", &Kind::Struct(schema), Version { number: version, is_flexible })
    }

    fn of(name: &'static str, kind: &Kind, version: Version) -> Self {
        let mut plan = Self::default();
        plan.add(name, kind, version);
        plan
    }

    fn add(&mut self, name: &'static str, kind: &Kind, version: Version) {
        match kind {
            Kind::Bool | Kind::I8 => self.skip(1),
            Kind::I16 => self.skip(2),
            Kind::I32 => self.skip(4),
            Kind::I64 | Kind::F64 => self.skip(8),
            Kind::Uuid => self.skip(16),
            Kind::String => self.0.push(Step::Sized(version.prefix(Prefix::I16))),
            Kind::Bytes => self.0.push(Step::Sized(version.prefix(Prefix::I32))),
            Kind::Array(element) => {
                let element = Self::of(name, element, version);
                self.0.push(Step::Array { name, count: version.prefix(Prefix::I32), element });
            }
            Kind::Struct(schema) => self.add_struct(schema, version),
            Kind::Optional(present) => self.0.push(Step::Optional(Self::of(name, present, version))),
        }
    }

    fn add_struct(&mut self, schema: Schema, version: Version) {
        let mut tags = Vec::new();
        for field in schema {
            match field.tag {
                // In no version does the codec skip a tag that it knows: it reads the value or fails.
                Some(tag) => tags.push((tag, Self::of(field.name, &field.kind, version))),
                None if (field.is_in_version)(version.number) => self.add(field.name, &field.kind, version),
                None => {}
            }
        }
        if version.is_flexible {
            self.0.push(Step::Tags(tags));
        }
    }

    fn skip(&mut self, bytes: usize) {
        match self.0.last_mut() {
            Some(Step::Skip(run)) => *run += bytes,
            _ => self.0.push(Step::Skip(bytes)),
        }
    }
}
