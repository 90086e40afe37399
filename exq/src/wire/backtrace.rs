//! The backtrace that Sidekiq keeps of a failure.

use base64::prelude::{BASE64_STANDARD, Engine};
use miniz_oxide::inflate::decompress_to_vec_zlib_with_limit;

use super::Payload;

/// A longer one is left out, since a few stored bytes can unpack to any size.
const MOST_BYTES: usize = 1 << 20;

/// Sidekiq packs a JSON array with zlib and Base64, which version 6 breaks into lines. Earlier
/// versions wrote the array itself.
pub(crate) fn sidekiq_backtrace(job: &Payload<'_>) -> Option<Vec<String>> {
    const FIELD: &str = "error_backtrace";

    let Some(packed) = job.field::<String>(FIELD) else { return job.field(FIELD) };
    let zipped = BASE64_STANDARD.decode(packed.replace('\n', "")).ok()?;
    serde_json::from_slice(&decompress_to_vec_zlib_with_limit(&zipped, MOST_BYTES).ok()?).ok()
}
