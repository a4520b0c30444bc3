use quoll_tls::PrincipalRules;

#[test]
fn names_are_mapped_as_kafka_maps_them() {
    for line in include_str!("../fixtures/rules.txt").lines().skip(1) {
        let [rules, name, expected] = line.split('\t').collect::<Vec<_>>()[..] else { panic!("{line}") };
        assert_eq!(PrincipalRules::parse(rules).unwrap().apply(name).as_deref().unwrap_or("-"), expected, "{line}");
    }
}

#[test]
fn space_between_rules_is_ignored() {
    for rules in ["", "\n RULE:x/y/ ,\r\n\tDEFAULT\n"] {
        assert_eq!(PrincipalRules::parse(rules).unwrap().apply("CN=a").unwrap(), "CN=a");
    }
}

#[test]
fn bad_rules_are_explained_in_one_line() {
    for (rules, cause) in [
        ("default", "not a rule"),
        ("DEFAULT/L", "not a rule"),
        ("RULE:a/b", "not a rule"),
        ("RULE:a/b/LU,\nDEFAULT", "not a rule"),
        ("RULE:(?=a)a/b/", "cannot be compiled (look-around"),
        ("RULE:a)(b/c/", "cannot be compiled"),
        ("RULE:(a)/$x/", "names no group"),
        ("RULE:(a)/${x}/", "names no group"),
    ] {
        let error = PrincipalRules::parse(rules).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains('\n'), "{error}");
    }
}
