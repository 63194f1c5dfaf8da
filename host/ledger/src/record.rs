//! The form of a structured record: a JSON object that carries its format's version.

use std::time::{SystemTime, UNIX_EPOCH};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::StoreError;

const FORMAT: u32 = 1;

#[derive(Serialize)]
struct Versioned<T> {
    format: u32,
    #[serde(flatten)]
    fields: T,
}

/// Writes a struct as a record's value.
pub fn encode_record(fields: &impl Serialize) -> Result<String, StoreError> {
    serde_json::to_string(&Versioned { format: FORMAT, fields })
        .map_err(|_| StoreError::Record { key: String::new(), problem: "cannot be written" })
}

/// Reads what [`encode_record`] wrote. `key` names the record in an error.
pub fn decode_record<T: DeserializeOwned>(key: &str, value: &str) -> Result<T, StoreError> {
    #[derive(Deserialize)]
    struct Version {
        format: u32,
    }
    let damaged = |_| StoreError::damaged(key);
    if serde_json::from_str::<Version>(value).map_err(damaged)?.format != FORMAT {
        let problem = "was written by a newer witgate";
        return Err(StoreError::Record { key: key.to_owned(), problem });
    }
    serde_json::from_str(value).map_err(damaged)
}

/// Milliseconds since the Unix epoch.
pub fn now_ms() -> u64 {
    let elapsed = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
    elapsed.as_millis().try_into().unwrap_or(u64::MAX)
}
