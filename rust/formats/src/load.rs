//! From a path to bytes, within the memory budget.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;
use segre_runtime::{Context, Error, Result, Table};

use crate::source::{SHRINK, one_line};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
/// Read between checks for cancellation.
const CHUNK: usize = 4 << 20;

/// A file's bytes. They lie on huge pages: faulting in small ones would cost as much as parsing.
#[derive(Default)]
pub struct Contents {
    buffer: Table<u8>,
    length: usize,
}

impl Contents {
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[..self.length]
    }
}

/// The contents of a file or pipe, unpacked if they are gzip.
pub fn load(path: &Path, ctx: &Context) -> Result<Contents> {
    let name = one_line(&path.to_string_lossy());
    let failed = |error| explain(&name, path, &error);
    let mut file = File::open(path).map_err(failed)?;
    let size = file.metadata().map_err(failed)?.len();
    let mut magic = Vec::new();
    file.by_ref().take(GZIP_MAGIC.len() as u64).read_to_end(&mut magic).map_err(failed)?;
    let whole = magic.as_slice().chain(file);
    let mut reader: Box<dyn Read> =
        if magic == GZIP_MAGIC { Box::new(MultiGzDecoder::new(whole)) } else { Box::new(whole) };

    let mut contents = Contents::default();
    loop {
        ctx.check()?;
        let Contents { buffer, length } = &mut contents;
        if *length == buffer.len() {
            // One spare byte lets the end of a plain file show without growing again.
            let first = usize::try_from(size).unwrap_or(usize::MAX).saturating_add(1);
            let what = format!("{name}: its text");
            let mut larger = ctx.budget().table(first.max(2 * *length), &what, SHRINK)?;
            larger[..*length].copy_from_slice(buffer);
            *buffer = larger;
        }
        let end = buffer.len().min(*length + CHUNK);
        match reader.read(&mut buffer[*length..end]) {
            Ok(0) => return Ok(contents),
            Ok(n_bytes) => *length += n_bytes,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(failed(error)),
        }
    }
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
