//! A tally as bytes: each part's expiry and amount, as big-endian 64-bit integers.

use witgate_runtime::ledger::Tally;

use crate::StoreError;

pub(crate) fn pack(tally: &Tally) -> Vec<u8> {
    let numbers = tally.parts().iter().flat_map(|&(expiry, amount)| [expiry, amount]);
    numbers.flat_map(u64::to_be_bytes).collect()
}

/// `key` names the counter if the bytes are damaged.
pub(crate) fn unpack(key: &str, bytes: &[u8]) -> Result<Tally, StoreError> {
    let (parts, []) = bytes.as_chunks() else { return Err(StoreError::damaged(key)) };
    let split = |part: u128| ((part >> 64) as u64, part as u64);
    Ok(Tally::from_parts(parts.iter().map(|&part| split(u128::from_be_bytes(part))).collect()))
}
