//! How a message is laid out, as far as the guard needs to know.

/// The fields of a struct, in the order of the wire. Written with [`fields!`].
pub(crate) type Schema = &'static [Field];

#[derive(Debug)]
pub(crate) struct Field {
    pub(crate) name: &'static str,
    pub(crate) is_in_version: fn(i16) -> bool,
    pub(crate) tag: Option<u32>,
    pub(crate) kind: Kind,
}

/// Null is allowed wherever the encoding has it. The codec refuses it where the protocol does.
#[derive(Debug)]
pub(crate) enum Kind {
    Bool,
    I8,
    I16,
    I32,
    I64,
    F64,
    Uuid,
    String,
    Bytes,
    Array(&'static Kind),
    Struct(Schema),
    /// A struct after a byte that says whether it is there.
    Optional(&'static Kind),
}

/// Writes a [`Schema`]. Each field is `name(versions) #tag: kind`, where the versions are a pattern and both they and
/// the tag are optional. A kind is the name of a plain [`Kind`], `[kind]` for an array, `{ fields }` for a struct,
/// or `({ fields })` for a struct that may be null.
macro_rules! fields {
    (@kind [$element:tt]) => { $crate::guard::Kind::Array(&fields!(@kind $element)) };
    (@kind { $($fields:tt)* }) => { $crate::guard::Kind::Struct(fields!($($fields)*)) };
    (@kind ($present:tt)) => { $crate::guard::Kind::Optional(&fields!(@kind $present)) };
    (@kind $plain:ident) => { $crate::guard::Kind::$plain };
    (@versions) => { |_| true };
    (@versions $versions:pat) => { |version| matches!(version, $versions) };
    (@tag) => { None };
    (@tag $tag:literal) => { Some($tag) };
    ($($name:ident $(($versions:pat))? $(#$tag:literal)?: $kind:tt),* $(,)?) => {
        &[$($crate::guard::Field {
            name: stringify!($name),
            is_in_version: fields!(@versions $($versions)?),
            tag: fields!(@tag $($tag)?),
            kind: fields!(@kind $kind),
        }),*]
    };
}

pub(crate) use fields;
