//! Why a call was refused.

/// The texts keep the words that users of Agones's SDKs match on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SdkError {
    #[error("invalid argument. {0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("out of range. {0}")]
    OutOfRange(String),
    #[error("already exists. {0}")]
    AlreadyExists(String),
    #[error("aborted: an allocation came first, and the server is that request's")]
    Taken,
    #[error("aborted: the server is shutting down or unhealthy")]
    Ending,
    #[error("unavailable: the change could not be stored, and nothing was changed")]
    Unavailable,
    #[error("outcome unknown: the store has not answered; read the GameServer to see its state")]
    OutcomeUnknown,
}

impl From<SdkError> for tonic::Status {
    fn from(error: SdkError) -> Self {
        let code = match error {
            SdkError::Invalid(_) => tonic::Code::InvalidArgument,
            SdkError::NotFound(_) => tonic::Code::NotFound,
            SdkError::OutOfRange(_) => tonic::Code::OutOfRange,
            SdkError::AlreadyExists(_) => tonic::Code::AlreadyExists,
            SdkError::Taken | SdkError::Ending => tonic::Code::Aborted,
            SdkError::Unavailable | SdkError::OutcomeUnknown => tonic::Code::Unavailable,
        };
        Self::new(code, error.to_string())
    }
}
