//! A loopback HTTP server that stands in for an identity provider.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::thread;

use openssl::asn1::Asn1Time;
use openssl::hash::MessageDigest;
use openssl::pkey::PKey;
use openssl::rsa::Rsa;
use openssl::ssl::{SslAcceptor, SslMethod};
use openssl::x509::extension::SubjectAlternativeName;
use openssl::x509::{X509, X509Name};

#[derive(Default)]
struct Shared {
    /// The last one is repeated.
    answers: Vec<(u16, String)>,
    requests: Vec<String>,
}

pub(crate) struct Provider {
    pub(crate) url: String,
    shared: Arc<Mutex<Shared>>,
}

impl Provider {
    pub(crate) fn start(tls: Option<SslAcceptor>, answers: &[(u16, &str)]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let scheme = if tls.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}/path?key=hunter2", listener.local_addr().unwrap());
        let provider = Self { url, shared: Arc::default() };
        provider.answer(answers);
        let shared = provider.shared.clone();
        thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                match &tls {
                    Some(tls) => _ = tls.accept(stream).map(|stream| serve(stream, &shared)),
                    None => _ = serve(stream, &shared),
                }
            }
        });
        provider
    }

    pub(crate) fn answer(&self, answers: &[(u16, &str)]) {
        self.shared.lock().unwrap().answers = answers.iter().map(|&(status, body)| (status, body.into())).collect();
    }

    pub(crate) fn requests(&self) -> Vec<String> {
        self.shared.lock().unwrap().requests.clone()
    }
}

fn serve(stream: impl Read + Write, shared: &Mutex<Shared>) -> io::Result<()> {
    let (mut stream, mut request) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut request)? > "\r\n".len() {}
    let length = request.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    stream.by_ref().take(length.unwrap_or(0)).read_to_string(&mut request)?;
    let (status, body) = {
        let mut shared = shared.lock().unwrap();
        shared.requests.push(request);
        if shared.answers.len() > 1 { shared.answers.remove(0) } else { shared.answers[0].clone() }
    };
    let response = format!("HTTP/1.1 {status} X\r\ncontent-length: {}\r\nconnection: close\r\n\r\n{body}", body.len());
    stream.get_mut().write_all(response.as_bytes())
}

/// An acceptor for this address, and its certificate as PEM.
pub(crate) fn self_signed(address: &str) -> (SslAcceptor, String) {
    let key = PKey::from_rsa(Rsa::generate(2048).unwrap()).unwrap();
    let mut name = X509Name::builder().unwrap();
    name.append_entry_by_text("CN", "provider").unwrap();
    let (name, mut builder) = (name.build(), X509::builder().unwrap());
    builder.set_version(2).unwrap();
    builder.set_subject_name(&name).unwrap();
    builder.set_issuer_name(&name).unwrap();
    builder.set_pubkey(&key).unwrap();
    builder.set_not_before(&Asn1Time::from_unix(0).unwrap()).unwrap();
    builder.set_not_after(&Asn1Time::days_from_now(1).unwrap()).unwrap();
    let names = SubjectAlternativeName::new().ip(address).build(&builder.x509v3_context(None, None)).unwrap();
    builder.append_extension(names).unwrap();
    builder.sign(&key, MessageDigest::sha256()).unwrap();
    let (certificate, mut acceptor) =
        (builder.build(), SslAcceptor::mozilla_intermediate_v5(SslMethod::tls()).unwrap());
    acceptor.set_private_key(&key).unwrap();
    acceptor.set_certificate(&certificate).unwrap();
    (acceptor.build(), String::from_utf8(certificate.to_pem().unwrap()).unwrap())
}
