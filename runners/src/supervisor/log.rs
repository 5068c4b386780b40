//! A backend's output, held within a bound however much it prints.

use std::collections::VecDeque;

const HEAD: usize = 1 << 20;
const TAIL: usize = 3 << 20;

/// The start and the end of a stream: causes come first, and last words last.
#[derive(Debug, Default)]
pub(super) struct Log {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    dropped: usize,
    /// How much had been printed when the current stage began.
    stage_start: usize,
}

impl Log {
    pub(super) fn push(&mut self, data: &[u8]) {
        let (head, tail) = data.split_at(data.len().min(HEAD - self.head.len()));
        self.head.extend_from_slice(head);
        self.tail.extend(tail);
        let excess = self.tail.len().saturating_sub(TAIL);
        self.tail.drain(..excess);
        self.dropped += excess;
    }

    pub(super) fn begin_stage(&mut self) {
        self.stage_start = self.head.len() + self.dropped + self.tail.len();
    }

    pub(super) fn text(&self) -> String {
        self.text_from(0)
    }

    pub(super) fn text_of_stage(&self) -> String {
        self.text_from(self.stage_start)
    }

    fn text_from(&self, start: usize) -> String {
        let gap = match self.dropped {
            0 => String::new(),
            bytes => format!("\n[{bytes} bytes left out]\n"),
        };
        let mut bytes = [self.head.get(start..).unwrap_or_default(), gap.as_bytes()].concat();
        bytes.extend(self.tail.iter().skip(start.saturating_sub(self.head.len() + self.dropped)));
        crate::patterns::plain(&String::from_utf8_lossy(&bytes))
    }
}

#[test]
fn a_log_is_whole_up_to_its_limit() {
    let mut log = Log::default();
    log.push(&vec![b'a'; 4 << 20]);
    assert!(!log.text().contains("left out"));
    log.push(b"a");
    assert!(log.text().contains("[1 bytes left out]"));
}
