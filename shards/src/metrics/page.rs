//! Prometheus's text format, written a line at a time so that the writer can yield in between.

use std::fmt::{Arguments, Display, Write};

use bytes::Bytes;
use quoll_io::tally::Histogram;

/// Growing one buffer for a whole page would hold the shard up.
const CHUNK_BYTES: usize = 64 << 10;

type Labels<'a> = [(&'a str, &'a str)];

#[derive(Default)]
pub(super) struct Page {
    chunks: Vec<Bytes>,
    last_chunk: String,
    bytes: usize,
    /// Of the metric that is being written.
    name: &'static str,
}

impl Page {
    /// Its samples follow.
    pub(super) fn gauge(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "gauge", help)
    }

    pub(super) fn counter(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "counter", help)
    }

    pub(super) fn histogram(&mut self, name: &'static str, help: &str) -> &mut Self {
        self.begin(name, "histogram", help)
    }

    /// The only sample of a metric without labels.
    pub(super) fn value(&mut self, value: u64) {
        self.sample(&[], value);
    }

    pub(super) fn sample(&mut self, labels: &Labels<'_>, value: impl Display) {
        self.line("", labels, value);
    }

    /// The samples of a histogram, in seconds.
    pub(super) fn times(&mut self, labels: &Labels<'_>, times: &Histogram) {
        let bounded = times.buckets().map(|(bound, count)| (bound.as_secs_f64().to_string(), count));
        for (bound, count) in bounded.chain([("+Inf".to_owned(), times.count())]) {
            self.line("_bucket", &[labels, &[("le", &bound)]].concat(), count);
        }
        self.line("_sum", labels, times.sum().as_secs_f64());
        self.line("_count", labels, times.count());
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes + self.last_chunk.len()
    }

    pub(super) fn finish(mut self) -> Vec<Bytes> {
        self.chunks.push(self.last_chunk.into());
        self.chunks
    }

    fn begin(&mut self, name: &'static str, kind: &str, help: &str) -> &mut Self {
        self.name = name;
        self.write(format_args!("# HELP {name} {help}\n# TYPE {name} {kind}\n"));
        self
    }

    fn line(&mut self, suffix: &str, labels: &Labels<'_>, value: impl Display) {
        self.last_chunk.extend([self.name, suffix]);
        for (position, (label, text)) in labels.iter().enumerate() {
            self.last_chunk.extend([if position == 0 { "{" } else { "," }, label, "=\""]);
            self.escape(text);
            self.last_chunk.push_str(if position + 1 == labels.len() { "\"}" } else { "\"" });
        }
        self.write(format_args!(" {value}\n"));
        if self.last_chunk.len() >= CHUNK_BYTES {
            self.bytes += self.last_chunk.len();
            self.chunks.push(Bytes::copy_from_slice(self.last_chunk.as_bytes()));
            self.last_chunk.clear();
        }
    }

    /// The format has no escape for most control characters, which would steer a terminal. They get a mark and their
    /// code, and so does the mark itself, so that no two texts come out the same.
    fn escape(&mut self, text: &str) {
        const MARK: char = char::REPLACEMENT_CHARACTER;
        for letter in text.chars() {
            match letter {
                '\\' | '"' => self.last_chunk.extend(['\\', letter]),
                '\n' => self.last_chunk.push_str("\\n"),
                _ if letter.is_control() || letter == MARK => {
                    self.write(format_args!("{MARK}{:04x}", u32::from(letter)));
                }
                _ => self.last_chunk.push(letter),
            }
        }
    }

    fn write(&mut self, text: Arguments<'_>) {
        self.last_chunk.write_fmt(text).expect("writing to memory cannot fail");
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn text(page: Page) -> String {
        String::from_utf8(page.finish().concat()).unwrap()
    }

    #[test]
    fn a_bucket_counts_all_up_to_its_bound_on_every_shard() {
        let [mut times, mut others] = [Histogram::default(), Histogram::default()];
        times.record(Duration::from_micros(50));
        others.record(Duration::from_micros(51));
        others.record(Duration::from_secs(31));
        times.merge(&others);
        let mut page = Page::default();
        page.histogram("t", "Times.").times(&[("api", "A")], &times);

        let text = text(page);
        let lines = Vec::from_iter(text.lines());
        let first = [r#"t_bucket{api="A",le="0.00005"} 1"#, r#"t_bucket{api="A",le="0.0001"} 2"#];
        let last = [r#"t_bucket{api="A",le="30"} 2"#, r#"t_bucket{api="A",le="+Inf"} 3"#];
        let totals = [r#"t_sum{api="A"} 31.000101"#, r#"t_count{api="A"} 3"#];
        assert_eq!(lines[..4], [["# HELP t Times.", "# TYPE t histogram"], first].concat());
        assert_eq!(lines[lines.len() - 4..], [last, totals].concat());
    }

    #[test]
    fn a_long_page_loses_nothing_between_its_chunks() {
        let (mut page, mut expected) = (Page::default(), "# HELP n Numbers.\n# TYPE n counter\n".to_owned());
        page.counter("n", "Numbers.");
        for number in 0..20_000 {
            page.value(number);
            expected += &format!("n {number}\n");
        }
        assert!(page.chunks.len() > 1 && page.bytes() == expected.len());
        assert!(text(page) == expected);
    }
}
