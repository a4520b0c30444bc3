//! One connection's TLS state. The caller moves the ciphertext.

use std::cell::RefCell;
use std::io::{self, IoSlice};

use bytes::BytesMut;
use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};
use openssl::x509::X509VerifyResult;

use crate::transport::Transport;
use crate::{failure, name};

const RECORD_BYTES: usize = 16 << 10;
/// Header, nonce and tag of an AEAD suite.
const RECORD_OVERHEAD_BYTES: usize = 5 + 8 + 16;
/// Far more than the answers to any honest peer's key updates.
const MAX_UNSENT_REPLY_BYTES: usize = 4 << 10;

thread_local! {
    /// Where small slices become one record. Shared, so that it costs a session nothing.
    static GATHERED: RefCell<Vec<u8>> = RefCell::new(Vec::with_capacity(RECORD_BYTES));
}

/// After an error of kind `InvalidData`, every call fails alike, and any alert is in [`Self::outgoing`].
pub struct Session {
    stream: SslStream<Transport>,
    /// What reading has added to `outgoing`, and may still be there.
    unsent_reply_bytes: usize,
    /// OpenSSL counts a later key update as a handshake too, during which the peer must keep its name.
    established: bool,
    peer_closed: bool,
    failure: Option<String>,
}

impl Session {
    pub(crate) fn new(ssl: Ssl) -> io::Result<Self> {
        let stream = SslStream::new(ssl, Transport::default())?;
        Ok(Self { stream, unsent_reply_bytes: 0, established: false, peer_closed: false, failure: None })
    }

    /// The caller appends the ciphertext it receives. There must be room for a whole record, of up to 18,437 bytes.
    pub fn incoming(&mut self) -> &mut BytesMut {
        &mut self.stream.get_mut().incoming.bytes
    }

    /// The caller sends this, and advances it.
    pub fn outgoing(&mut self) -> &mut BytesMut {
        &mut self.stream.get_mut().outgoing.bytes
    }

    /// Returns whether the handshake is done. If not, it needs more input.
    pub fn handshake(&mut self) -> io::Result<bool> {
        self.check()?;
        match self.stream.do_handshake() {
            Ok(()) => self.established = true,
            Err(error) if error.code() == ErrorCode::WANT_READ => {}
            Err(error) => self.fail(&error)?,
        }
        Ok(self.established)
    }

    /// Decrypts into the spare capacity of `plain`, of which there must be some, and returns how many bytes.
    ///
    /// `None` means that it needs more input, and `Some(0)` that the peer has closed. Plaintext that precedes a close
    /// or an error is returned first.
    pub fn read(&mut self, plain: &mut BytesMut) -> io::Result<Option<usize>> {
        self.check()?;
        let start = plain.len();
        if start == plain.capacity() {
            return Err(io::Error::new(io::ErrorKind::InvalidInput, "there is no room for plaintext"));
        }
        let queued_bytes = self.outgoing().len();
        let outcome = self.decrypt(plain);
        self.unsent_reply_bytes = self.unsent_reply_bytes.min(queued_bytes) + self.outgoing().len() - queued_bytes;
        if self.unsent_reply_bytes > MAX_UNSENT_REPLY_BYTES {
            self.failure.get_or_insert_with(|| "it keeps asking for TLS replies that it does not read".into());
        }
        match plain.len() - start {
            0 => outcome.and(self.check()).map(|()| self.peer_closed.then_some(0)),
            len => Ok(Some(len)),
        }
    }

    fn decrypt(&mut self, plain: &mut BytesMut) -> io::Result<()> {
        // OpenSSL would mistake an error that other code left on this thread for one of this session.
        drop(ErrorStack::get());
        while !self.peer_closed && plain.len() < plain.capacity() && self.buffered_bytes() > 0 {
            match self.stream.ssl_read_uninit(plain.spare_capacity_mut()) {
                // SAFETY: OpenSSL has written `len` bytes at the start of the spare capacity.
                Ok(len) => unsafe { plain.set_len(plain.len() + len) },
                Err(error) if error.code() == ErrorCode::WANT_READ => break,
                Err(error) if error.code() == ErrorCode::ZERO_RETURN => self.peer_closed = true,
                Err(error) => return self.fail(&error),
            }
        }
        Ok(())
    }

    /// Encrypts up to `max_bytes` of the slices into [`Self::outgoing`], and returns how many.
    pub fn write(&mut self, slices: &[IoSlice<'_>], max_bytes: usize) -> io::Result<usize> {
        self.check()?;
        let total = slices.iter().map(|slice| slice.len()).sum::<usize>().min(max_bytes);
        self.outgoing().reserve(total + total.div_ceil(RECORD_BYTES) * RECORD_OVERHEAD_BYTES);
        GATHERED.with_borrow_mut(|gathered| {
            gathered.clear();
            let mut left = total;
            for slice in slices {
                let mut rest = &slice[..slice.len().min(left)];
                left -= rest.len();
                if !gathered.is_empty() {
                    let (head, tail) = rest.split_at(rest.len().min(RECORD_BYTES - gathered.len()));
                    gathered.extend_from_slice(head);
                    rest = tail;
                    if gathered.len() == RECORD_BYTES {
                        self.encrypt(gathered)?;
                        gathered.clear();
                    }
                }
                let short_bytes = if left == 0 { 0 } else { rest.len() % RECORD_BYTES };
                let (records, short) = rest.split_at(rest.len() - short_bytes);
                self.encrypt(records)?;
                gathered.extend_from_slice(short);
            }
            self.encrypt(gathered).map(|()| total)
        })
    }

    fn encrypt(&mut self, plain: &[u8]) -> io::Result<()> {
        if plain.is_empty() {
            return Ok(());
        }
        // Partial writes are off and the transport takes everything, so this writes all or fails.
        self.stream.ssl_write(plain).map(drop).or_else(|error| self.fail(&error))
    }

    /// Puts a close_notify into [`Self::outgoing`], unless the session has failed.
    pub fn close(&mut self) {
        if self.failure.is_none() {
            self.stream.shutdown().ok();
        }
    }

    /// What has been received and not yet read. Never less than the plaintext it will yield.
    pub fn buffered_bytes(&self) -> usize {
        self.stream.get_ref().incoming.bytes.len() + self.stream.ssl().pending()
    }

    /// Frees the buffers that are empty, and shrinks those that are mostly unused.
    pub fn release_buffers(&mut self) {
        let transport = self.stream.get_mut();
        transport.incoming.release();
        transport.outgoing.release();
    }

    /// The subject of the peer's verified certificate, as Java's `X500Principal.getName()` prints it.
    pub fn peer_name(&self) -> Option<String> {
        let ssl = self.stream.ssl();
        let verified = self.established && ssl.verify_result() == X509VerifyResult::OK;
        name::java_name(ssl.peer_certificate().filter(|_| verified)?.subject_name())
    }

    fn fail(&mut self, error: &ssl::Error) -> io::Result<()> {
        self.failure = Some(failure::describe(error, self.stream.ssl()));
        self.check()
    }

    fn check(&self) -> io::Result<()> {
        self.failure.as_deref().map_or(Ok(()), |reason| Err(io::Error::new(io::ErrorKind::InvalidData, reason)))
    }
}
