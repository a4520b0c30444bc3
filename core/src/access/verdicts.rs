//! What one requester may do with the few resources that it has named last. A client names the same ones over and over,
//! and finding them among thousands of ACLs takes about 3% of the CPU of a small write.

use std::sync::{Arc, Weak};

use super::{Acls, Kind, Operations, Requester};

const MAX_VERDICTS: usize = 8;
const MAX_NAME_BYTES: usize = 256;

#[derive(Default)]
pub struct Verdicts {
    /// Those that the verdicts come from. A change gives ACLs another address while this is held.
    acls: Weak<Acls>,
    /// The newest is last.
    known: Vec<(Kind, Box<str>, Operations)>,
}

impl Verdicts {
    /// As [`Requester::operations`], which must always be the same requester's.
    pub fn operations(&mut self, requester: &Requester, acls: &Arc<Acls>, kind: Kind, name: &str) -> Operations {
        if self.acls.as_ptr() != Arc::as_ptr(acls) {
            *self = Self { acls: Arc::downgrade(acls), known: Vec::new() };
        }
        if let Some((.., operations)) = self.known.iter().find(|known| known.0 == kind && *known.1 == *name) {
            return *operations;
        }
        let operations = requester.operations(acls, kind, name);
        if name.len() <= MAX_NAME_BYTES {
            self.known.drain(..self.known.len().saturating_sub(MAX_VERDICTS - 1));
            self.known.push((kind, name.into(), operations));
        }
        operations
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::access::Operation::Write;
    use crate::access::{Acl, Pattern, Permission};
    use crate::settings::Settings;

    #[test]
    fn a_verdict_holds_only_for_its_resource_and_until_the_acls_change() {
        let authorizer = ("authorizer.class.name", "org.apache.kafka.metadata.authorizer.StandardAuthorizer");
        let settings = Settings::from_pairs(&[authorizer]).unwrap();
        let alice = Requester::new("alice", [10, 0, 0, 1].into(), settings.security.authorizer.as_ref());
        let (name, principal, host) = ("t".to_owned(), "User:alice".to_owned(), "*".to_owned());
        let (kind, pattern, permission) = (Kind::Topic, Pattern::Literal, Permission::Allow);
        let acl = Acl { kind, pattern, name, principal, host, operation: Write, permission };
        let (mut acls, mut verdicts) = (Arc::<Acls>::default(), Verdicts::default());
        let mut may_write =
            |acls: &Arc<Acls>, kind, name: &str| verdicts.operations(&alice, acls, kind, name).has(Write);

        assert!(!may_write(&acls, kind, "t"));
        Arc::make_mut(&mut acls).add(&acl);
        assert!((0..20).all(|other| may_write(&acls, kind, "t") && !may_write(&acls, kind, &other.to_string())));
        assert!(may_write(&acls, kind, "t") && !may_write(&acls, Kind::TransactionalId, "t"));
        Arc::make_mut(&mut acls).remove(&acl);
        assert!(!may_write(&acls, kind, "t"));
    }
}
