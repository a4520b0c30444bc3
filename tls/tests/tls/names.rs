use openssl::bn::BigNum;
use openssl::x509::X509Name;

use crate::support::*;

#[test]
fn names_are_printed_as_java_prints_them() {
    let root = Issued::new("root", None);
    let client = client(&root.trusted());
    for line in include_str!("../fixtures/names.txt").lines().skip(1) {
        let (hex, expected) = line.strip_suffix("\t$").unwrap().split_once('\t').unwrap();
        let subject = X509Name::from_der(&BigNum::from_hex_str(hex).unwrap().to_vec()).unwrap();
        let issued = Issued::with("replaced", Some(&root), |builder| builder.set_subject_name(&subject).unwrap());
        let (session, _) = connect(&client, &server(&issued.presented()), "localhost").unwrap();
        assert_eq!(session.peer_name().unwrap(), expected);
    }
}
