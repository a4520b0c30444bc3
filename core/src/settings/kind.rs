//! The types of settings, and which text each accepts.

// Kafka's codes for the types, as DescribeConfigs sends them.
const TYPE_BOOLEAN: i8 = 1;
pub(super) const TYPE_STRING: i8 = 2;
pub(super) const TYPE_INT: i8 = 3;
const TYPE_SHORT: i8 = 4;
const TYPE_LONG: i8 = 5;
pub(super) const TYPE_DOUBLE: i8 = 6;
pub(super) const TYPE_LIST: i8 = 7;
pub(super) const TYPE_PASSWORD: i8 = 9;

/// Numbers carry their least value.
#[derive(Clone, Copy)]
pub(super) enum Kind {
    Boolean,
    Short(i16),
    Int(i32),
    IntBetween(i32, i32),
    Long(i64),
    /// From 0 to 1.
    Ratio,
    Text,
    /// Text that is never shown.
    Secret,
    List,
    OneOf(&'static [&'static str]),
    ListOf(&'static [&'static str]),
    Custom(Syntax),
}

#[derive(Clone, Copy)]
pub(super) struct Syntax {
    pub(super) type_code: i8,
    /// Completes "must be ...".
    pub(super) expected: &'static str,
    pub(super) accepts: fn(&str) -> bool,
}

/// Kafka refuses `createtime` from a client, so we do. An operator's file is forgiven.
#[derive(Clone, Copy)]
pub(super) enum Case {
    Exact,
    Any,
}

impl Kind {
    /// The plain spelling of `text`, which `str::parse` understands, or nothing if it is not of this kind.
    pub(super) fn normalize(self, text: &str, case: Case) -> Option<String> {
        let text = text.trim();
        match self {
            Self::Boolean => choose(&["true", "false"], text, Case::Any).map(str::to_owned),
            Self::Short(_) | Self::Int(_) | Self::IntBetween(..) | Self::Long(_) => {
                let ((least, most), number) = (self.bounds()?, text.parse::<i64>().ok()?);
                (least..=most).contains(&number).then(|| number.to_string())
            }
            Self::Ratio => (0.0..=1.0).contains(&text.parse::<f64>().ok()?).then(|| text.to_owned()),
            Self::Text | Self::Secret | Self::List => Some(text.to_owned()),
            Self::OneOf(choices) => choose(choices, text, case).map(str::to_owned),
            Self::ListOf(_) if text.is_empty() => Some(String::new()),
            Self::ListOf(choices) => {
                let chosen: Option<Vec<&str>> =
                    text.split(',').map(|item| choose(choices, item.trim(), case)).collect();
                Some(chosen?.join(","))
            }
            Self::Custom(syntax) => (syntax.accepts)(text).then(|| text.to_owned()),
        }
    }

    /// Completes "must be ...".
    pub(super) fn expected(self) -> String {
        match self {
            Self::Boolean => "`true` or `false`".to_owned(),
            Self::Short(least) => format!("a 16-bit integer, at least {least}"),
            Self::Int(i32::MIN) => "a 32-bit integer".to_owned(),
            Self::Int(least) => format!("a 32-bit integer, at least {least}"),
            Self::IntBetween(least, most) => format!("an integer from {least} to {most}"),
            Self::Long(i64::MIN) => "a 64-bit integer".to_owned(),
            Self::Long(least) => format!("a 64-bit integer, at least {least}"),
            Self::Ratio => "a number from 0 to 1".to_owned(),
            Self::Text => "text".to_owned(),
            Self::Secret => "a secret".to_owned(),
            Self::List => "a list".to_owned(),
            Self::OneOf(choices) => format!("one of `{}`", choices.join("`, `")),
            Self::ListOf(choices) => format!("a list of `{}`", choices.join("`, `")),
            Self::Custom(syntax) => syntax.expected.to_owned(),
        }
    }

    pub(super) fn type_code(self) -> i8 {
        match self {
            Self::Boolean => TYPE_BOOLEAN,
            Self::Short(_) => TYPE_SHORT,
            Self::Int(_) | Self::IntBetween(..) => TYPE_INT,
            Self::Long(_) => TYPE_LONG,
            Self::Ratio => TYPE_DOUBLE,
            Self::Text | Self::OneOf(_) => TYPE_STRING,
            Self::List | Self::ListOf(_) => TYPE_LIST,
            Self::Secret => TYPE_PASSWORD,
            Self::Custom(syntax) => syntax.type_code,
        }
    }

    fn bounds(self) -> Option<(i64, i64)> {
        match self {
            Self::Short(least) => Some((least.into(), i16::MAX.into())),
            Self::Int(least) => Some((least.into(), i32::MAX.into())),
            Self::IntBetween(least, most) => Some((least.into(), most.into())),
            Self::Long(least) => Some((least, i64::MAX)),
            _ => None,
        }
    }
}

/// The items of a comma-separated list, without the empty ones.
pub(crate) fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').map(str::trim).filter(|item| !item.is_empty())
}

fn choose(choices: &[&'static str], text: &str, case: Case) -> Option<&'static str> {
    choices.iter().copied().find(|choice| match case {
        Case::Exact => *choice == text,
        Case::Any => choice.eq_ignore_ascii_case(text),
    })
}
