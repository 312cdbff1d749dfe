//! From a path to bytes, within the memory budget.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use segre_runtime::{Context, Error, Result, human_bytes};

use crate::source::{SHRINK, one_line};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Read between checks for cancellation.
const CHUNK: usize = 4 << 20;

/// The contents of a file or pipe, unpacked if they are gzip.
pub fn load(path: &Path, ctx: &Context) -> Result<Vec<u8>> {
    let name = one_line(&path.to_string_lossy());
    let failed = |error| explain(&name, path, &error);
    let mut file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    let mut magic = Vec::new();
    file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic).map_err(failed)?;
    let whole = magic.as_slice().chain(file);
    let mut reader: Box<dyn Read> =
        if magic == GZIP_MAGIC { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };

    let mut bytes = Vec::new();
    loop {
        ctx.check()?;
        if bytes.len() == bytes.capacity() {
            // One spare byte lets the end of a plain file show without growing again.
            let first = usize::try_from(size).unwrap_or(usize::MAX).saturating_add(1);
            let capacity = first.max(2 * bytes.len());
            grow(&mut bytes, capacity, &name, ctx)?;
        }
        let room = CHUNK.min(bytes.capacity() - bytes.len());
        if reader.by_ref().take(room as u64).read_to_end(&mut bytes).map_err(failed)? < room {
            return Ok(bytes);
        }
    }
}

fn grow(bytes: &mut Vec<u8>, capacity: usize, name: &str, ctx: &Context) -> Result<()> {
    let what = format!("{name}: its text");
    ctx.budget().require(capacity as f64, &what, SHRINK)?;
    bytes.try_reserve_exact(capacity - bytes.len()).map_err(|_| {
        let needed = human_bytes(capacity as f64);
        Error::TooLarge(format!("{what} needs {needed}, which the system refused; {SHRINK}"))
    })
}

fn explain(name: &str, path: &Path, error: &io::Error) -> Error {
    let cause = match error.kind() {
        _ if path.is_dir() => "this is a directory; give a file inside it".into(),
        ErrorKind::NotFound => "there is no such file; check the path".into(),
        ErrorKind::UnexpectedEof => "the gzip data are cut off; copy or download it again".into(),
        ErrorKind::InvalidInput | ErrorKind::InvalidData if path.exists() => {
            format!("the gzip data are corrupt ({error}); copy or download it again")
        }
        _ => format!("cannot read the file ({error}); check its path and permissions"),
    };
    Error::Input(format!("{name}: {cause}"))
}
