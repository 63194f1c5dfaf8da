//! Makes several things of one input, in ways that keep a seed readable.

/// The parts between lines of `%%`. Those that are missing are empty.
pub fn parts<const N: usize>(input: &[u8]) -> Option<[&str; N]> {
    let mut parts = str::from_utf8(input).ok()?.splitn(N, "\n%%\n");
    Some(std::array::from_fn(|_| parts.next().unwrap_or_default()))
}

/// The input with its first few `~` as a thousand letters each, so that it can fill a buffer.
pub fn stretched(input: &[u8]) -> Vec<u8> {
    Vec::from_iter(input.splitn(9, |byte| *byte == b'~')).join(&[b'a'; 1000][..])
}

/// Ways to cut the input into chunks: not at all, after every byte that is not part of a run, and unevenly.
pub fn splits(input: &[u8]) -> [Vec<&[u8]>; 3] {
    let mut state = input.len() as u32;
    let uneven = input.split_inclusive(|byte| {
        state = state.wrapping_add((*byte).into()).wrapping_mul(2_654_435_761);
        state >> 24 < if *byte == b'a' { 1 } else { 48 }
    });
    let uneven = uneven.collect();
    [vec![input], input.chunk_by(|a, b| [*a, *b] == *b"aa").collect(), uneven]
}
