use std::fs;
use std::os::unix::fs::symlink;

use quoll_tls::Tls;

use crate::support::*;

#[test]
fn new_sessions_use_the_latest_good_key_store() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    let root = Issued::new("root", None);
    let issue = |name| {
        let issued = Issued::new(name, Some(&root));
        fs::write(&file, issued.key + &issued.certificate).unwrap();
    };
    issue("first");
    symlink(&file, &link).unwrap();
    let server = Tls::server(&properties(&[("keystore.location", link.to_str().unwrap())])).unwrap();
    let sessions = || connect(&client(&root.trusted()), &server, "localhost").unwrap();
    let (mut old_client, mut old_server) = sessions();
    assert!(!server.reload_if_changed().unwrap());

    for content in [Some(KEY), Some(""), None] {
        content.map_or_else(|| fs::remove_file(&file), |content| fs::write(&file, content)).unwrap();
        assert!(server.reload_if_changed().is_err());
        assert!(!server.reload_if_changed().unwrap());
        assert_eq!(sessions().0.peer_name().unwrap(), "CN=first");
    }

    issue("second");
    assert!(server.reload_if_changed().unwrap());
    assert_eq!(sessions().0.peer_name().unwrap(), "CN=second");
    send(&mut old_client, b"still");
    deliver(&mut old_client, &mut old_server);
    assert_eq!(old_server.read(&mut room()).unwrap(), Some(5));
}

#[test]
fn a_client_that_leaves_the_trust_store_is_refused() {
    let (file, user) = (tempfile::NamedTempFile::new().unwrap(), Issued::new("user", None));
    fs::write(&file, &user.certificate).unwrap();
    let path = file.path().to_str().unwrap();
    let server = server(&[("client.auth", "required"), ("truststore.certificates", ""), ("truststore.location", path)]);
    let client = client(&user.presented());
    assert!(connect(&client, &server, "localhost").is_ok());
    fs::write(&file, CA).unwrap();
    assert!(server.reload_if_changed().unwrap());
    assert!(refusal(&client, &server, "localhost").contains("not trusted"));
}
