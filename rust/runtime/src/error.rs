/// Why a kernel stopped. The message is a whole sentence for the user.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Bad input: names the argument or place, the value and the remedy.
    #[error("{0}")]
    Input(String),
    /// A request past the memory budget, refused before allocating.
    #[error("{0}")]
    TooLarge(String),
    #[error("cancelled")]
    Cancelled,
}

pub type Result<T> = std::result::Result<T, Error>;

/// Return [`Error::Input`] with a formatted message unless the condition holds.
#[macro_export]
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Input(format!($($message)+)).into());
        }
    };
}
