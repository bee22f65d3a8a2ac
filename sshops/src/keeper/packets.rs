//! Follows the packets in one direction of an SFTP session, so that no run gets half of one.

/// Each packet starts with its length in four bytes.
#[derive(Default)]
pub(super) struct Packets {
    length: u32,
    length_bytes_seen: u8,
    body_left: usize,
}

impl Packets {
    pub fn is_between_packets(&self) -> bool {
        self.length_bytes_seen == 0 && self.body_left == 0
    }

    pub fn pass(&mut self, mut data: &[u8]) {
        while !data.is_empty() {
            data = &data[self.step(data)..];
        }
    }

    /// Passes over the rest of a packet that has begun, and counts those bytes.
    pub fn skip_rest(&mut self, data: &[u8]) -> usize {
        let mut skipped = 0;
        while skipped < data.len() && !self.is_between_packets() {
            skipped += self.step(&data[skipped..]);
        }
        skipped
    }

    /// Takes at least one byte of `data`, which is not empty.
    fn step(&mut self, data: &[u8]) -> usize {
        if self.body_left > 0 {
            let taken = self.body_left.min(data.len());
            self.body_left -= taken;
            return taken;
        }
        self.length = self.length << 8 | u32::from(data[0]);
        self.length_bytes_seen += 1;
        if self.length_bytes_seen == 4 {
            *self = Self { body_left: self.length as usize, ..Self::default() };
        }
        1
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn skipping_ends_where_the_next_packet_starts(
            lengths in proptest::collection::vec(0u32..300, 1..5),
            cut: proptest::sample::Index,
        ) {
            let (mut stream, mut starts) = (Vec::new(), vec![0]);
            for length in lengths {
                stream.extend(length.to_be_bytes());
                stream.resize(stream.len() + length as usize, 0xff);
                starts.push(stream.len());
            }
            let (cut, mut packets) = (cut.index(stream.len()), Packets::default());
            packets.pass(&stream[..cut]);
            let next = cut + packets.skip_rest(&stream[cut..]);
            assert_eq!(Some(&next), starts.iter().find(|&&start| start >= cut));
        }
    }
}
