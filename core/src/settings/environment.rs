//! Settings from environment variables, spelled as the apache/kafka, Confluent and Bitnami images spell them.

use super::message::Origin;
use super::sources::Entry;
use super::table;

/// What follows `KAFKA_` in variables that are meant for the JVM or an image's own scripts.
const NOT_SETTINGS: &[&str] =
    &["OPTS", "*_OPTS", "JMX_*", "LOG4J_*", "TOOLS_LOG4J_*", "DEBUG", "HOME", "VERSION", "ENABLE_KRAFT"];

const SECRETS: &str = "/etc/kafka/secrets";

/// In rising order of precedence, whatever the order of the environment.
pub(super) fn entries(env: &[(String, String)]) -> Vec<Entry> {
    let mut variables: Vec<&(String, String)> = env.iter().collect();
    variables.sort_by_key(|(variable, _)| (variable.starts_with("KAFKA_CFG_"), variable));
    variables
        .into_iter()
        .filter_map(|(variable, value)| {
            let (name, value) =
                secret_file(variable, value).or_else(|| Some((setting_name(variable, value)?, value.clone())))?;
            Some(Entry::new(&name, &value, Origin::Variable(variable.clone())))
        })
        .collect()
}

/// The JVM's property for the JAAS file that `KAFKA_OPTS` names, and its value.
pub fn jaas_file(env: &[(String, String)]) -> Option<(String, String)> {
    const PROPERTY: &str = "java.security.auth.login.config";
    let (_, options) = env.iter().find(|(variable, _)| variable == "KAFKA_OPTS")?;
    let mut options = options.split_whitespace().map(|option| option.trim_matches(['"', '\'']));
    let value = options.rfind(|option| option.starts_with(&format!("-D{PROPERTY}=")))?.split_once('=')?.1;
    // A second `=` tells Java to read no other file.
    let path = value.trim_start_matches(['=', '"', '\'']);
    Some((PROPERTY.to_owned(), path.strip_prefix("file:").unwrap_or(path).to_owned()))
}

/// The apache/kafka and Confluent images name files in one folder, which hold the stores and their passwords.
fn secret_file(variable: &str, file: &str) -> Option<(String, String)> {
    let (store, kind) = variable.strip_prefix("KAFKA_SSL_").filter(|_| !file.is_empty())?.split_once('_')?;
    match (&*store.to_ascii_lowercase(), kind) {
        (store @ ("keystore" | "truststore"), "FILENAME") => {
            Some((format!("ssl.{store}.location"), format!("{SECRETS}/{file}")))
        }
        (store @ ("keystore" | "truststore" | "key"), "CREDENTIALS") => {
            Some((format!("ssl.{store}.password"), format!("${{dir:{SECRETS}:{file}}}")))
        }
        _ => None,
    }
}

fn setting_name(variable: &str, value: &str) -> Option<String> {
    if matches!(variable, "CLUSTER_ID" | "KAFKA_KRAFT_CLUSTER_ID") {
        return (!value.is_empty()).then(|| "cluster.id".to_owned());
    }
    let rest = variable.strip_prefix("KAFKA_CFG_").or_else(|| variable.strip_prefix("KAFKA_"))?;
    let name = rest.to_ascii_lowercase().replace('_', ".").replace("...", "-").replace("..", "_");
    let is_foreign =
        NOT_SETTINGS.iter().any(|pattern| table::matches(pattern, rest)) || is_service_link(variable, value);
    (!is_foreign || table::find_for_node(&name).is_some()).then_some(name)
}

/// Kubernetes describes every service to every pod, and services are often named `kafka` or `kafka-something`.
fn is_service_link(variable: &str, value: &str) -> bool {
    let has_port_number = variable.split("_PORT_").skip(1).any(|rest| rest.starts_with(|c: char| c.is_ascii_digit()));
    has_port_number
        || variable.ends_with("_SERVICE_HOST")
        || variable.contains("_SERVICE_PORT")
        || (variable.ends_with("_PORT") && value.contains("://"))
}
