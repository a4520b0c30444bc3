//! Sets of CPUs, as the kernel spells them: lists such as `0-3,8`, and masks such as `1,0000010f`.

use std::collections::BTreeSet;
use std::fmt;

use crate::root::Root;

pub(crate) const CPUS: &str = "sys/devices/system/cpu";
/// The most that Linux can be built for.
const MAX_CPUS: usize = 8192;
const WORD_BITS: usize = 32;

#[derive(Default)]
pub(crate) struct CpuSet(pub(crate) BTreeSet<usize>);

impl CpuSet {
    /// Empty if the file is missing or holds no list.
    pub(crate) fn read(root: &Root, path: &str) -> Self {
        root.value(path).and_then(|list| Self::from_list(&list)).unwrap_or_default()
    }

    pub(crate) fn from_list(list: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for range in list.split(',') {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            cpus.extend(first.parse::<usize>().ok()?..=last.parse().ok().filter(|last| *last < MAX_CPUS)?);
        }
        Some(Self(cpus))
    }

    pub(crate) fn from_mask(mask: &str) -> Option<Self> {
        let mut cpus = BTreeSet::new();
        for (position, word) in mask.rsplit(',').enumerate() {
            let word = u32::from_str_radix(word, 16).ok()?;
            cpus.extend((0..WORD_BITS).filter(|bit| (word >> bit) & 1 == 1).map(|bit| position * WORD_BITS + bit));
        }
        Some(Self(cpus))
    }

    pub(crate) fn mask(&self) -> String {
        let mut words = vec![0_u32; self.0.last().map_or(0, |last| last / WORD_BITS) + 1];
        self.0.iter().for_each(|cpu| words[cpu / WORD_BITS] |= 1 << (cpu % WORD_BITS));
        words.iter().rev().map(|word| format!("{word:08x}")).collect::<Vec<_>>().join(",")
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cpus = Vec::from_iter(self.0.iter().copied());
        let spell = |run: &[usize]| match run {
            [first, .., last] => format!("{first}-{last}"),
            _ => run[0].to_string(),
        };
        let runs: Vec<_> = cpus.chunk_by(|cpu, next| cpu + 1 == *next).map(spell).collect();
        if runs.is_empty() { write!(formatter, "no CPU") } else { write!(formatter, "CPU {}", runs.join(",")) }
    }
}

/// The CPUs that may do a PCI device's work, best first: those on its own NUMA node, and there one thread of each core.
pub(crate) fn best_for(root: &Root, device: &str) -> Vec<usize> {
    let read = |name: &str| CpuSet::read(root, &format!("{CPUS}/{name}")).0;
    let (isolated, near) =
        (&read("isolated") | &read("nohz_full"), CpuSet::read(root, &format!("{device}/local_cpulist")));
    let mut cpus = Vec::from_iter(read("online").difference(&isolated).copied());
    cpus.sort_by_cached_key(|cpu| {
        let earlier_threads = read(&format!("cpu{cpu}/topology/thread_siblings_list")).range(..cpu).count();
        (!near.0.contains(cpu), earlier_threads)
    });
    cpus
}

#[cfg(test)]
mod tests {
    use super::CpuSet;

    #[test]
    fn lists_and_masks_agree() {
        let cpus = CpuSet::from_list("0-3,8,31-32,64").unwrap();
        assert_eq!(cpus.mask(), "00000001,00000001,8000010f");
        assert_eq!(CpuSet::from_mask("1,00000001,8000010f").unwrap().to_string(), "CPU 0-3,8,31-32,64");
        assert_eq!(CpuSet::default().mask(), "00000000");
    }

    #[test]
    fn what_is_no_list_is_refused() {
        for text in ["", "(null)", "1-", "0-99999999999"] {
            assert!(CpuSet::from_list(text).is_none(), "{text}");
        }
    }
}
