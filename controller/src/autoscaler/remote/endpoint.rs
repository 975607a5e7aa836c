//! One URL of a user's, and the client that trusts its CA bundle.

use std::error::Error;

use base64::Engine;
use bytes::Bytes;
use http::header::{AUTHORIZATION, CONTENT_TYPE, LOCATION};
use http::{HeaderMap, Request, Uri};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use lanista_api::resources::UrlConfig;
use lanista_serve::{ClientTls, HttpClient, Trust, http_client};
use url::Url;

use super::error::{RedirectError, RemoteError};

const MAX_REDIRECTS: usize = 10;

pub struct Endpoint {
    uri: Uri,
    /// From a user name and password in the URL.
    authorization: Option<String>,
    client: HttpClient,
}

impl Endpoint {
    pub fn new(config: &UrlConfig) -> Result<Self, RemoteError> {
        let build = || -> Result<Self, Box<dyn Error>> {
            let uri = config.uri()?;
            let trust = match config.ca_pem()? {
                Some(pem) => Trust::pem(&pem)?,
                None => Trust::system(),
            };
            let user = uri.authority().and_then(|authority| authority.as_str().rsplit_once('@'));
            let authorization = user.map(|(user, _)| basic_authorization(user));
            Ok(Self { uri, authorization, client: http_client(Some(&ClientTls::new(trust, None)))? })
        };
        build().map_err(|error| RemoteError::Config(error.to_string()))
    }

    /// Posts `json`, or with none, gets.
    pub async fn fetch(&self, json: Option<Bytes>, max_bytes: usize) -> Result<Bytes, RemoteError> {
        let mut uri = self.uri.clone();
        for _ in 0..=MAX_REDIRECTS {
            let host = || self.name_of(&uri).to_owned();
            let response = self.client.request(self.request(&uri, json.clone())?).await;
            let response =
                response.map_err(|error| RemoteError::Unreachable { host: host(), cause: root_cause(&error) })?;
            match response.status().as_u16() {
                200 => return read(response.into_body(), host(), max_bytes).await,
                // These three turn a POST into a GET, which would lose the review.
                301..=303 if json.is_none() => {}
                307 | 308 => {}
                _ => return Err(RemoteError::Refused { host: host(), status: response.status() }),
            }
            uri = follow(&uri, response.headers()).map_err(|how| RemoteError::Redirect { host: host(), how })?;
        }
        Err(RemoteError::Redirect { host: self.name_of(&self.uri).into(), how: RedirectError::TooOften(MAX_REDIRECTS) })
    }

    fn is_own(&self, uri: &Uri) -> bool {
        (uri.scheme(), uri.host(), uri.port_u16()) == (self.uri.scheme(), self.uri.host(), self.uri.port_u16())
    }

    /// Where a redirect leads is part of an answer, and so is not told.
    fn name_of(&self, uri: &Uri) -> &str {
        if self.is_own(uri) { self.uri.host().unwrap_or_default() } else { "the redirect's target" }
    }

    fn request(&self, uri: &Uri, json: Option<Bytes>) -> Result<Request<Full<Bytes>>, RemoteError> {
        let mut request = match json {
            Some(_) => Request::post(uri).header(CONTENT_TYPE, "application/json"),
            None => Request::get(uri),
        };
        if let Some(authorization) = self.authorization.as_ref().filter(|_| self.is_own(uri)) {
            request = request.header(AUTHORIZATION, authorization);
        }
        request.body(Full::new(json.unwrap_or_default())).map_err(|error| RemoteError::Config(error.to_string()))
    }
}

fn follow(from: &Uri, headers: &HeaderMap) -> Result<Uri, RedirectError> {
    let target = || -> Option<Uri> {
        let location = str::from_utf8(headers.get(LOCATION)?.as_bytes()).ok()?;
        Url::parse(&from.to_string()).ok()?.join(location).ok()?.as_str().parse().ok()
    };
    let to = target().ok_or(RedirectError::NoLocation)?;
    match (from.scheme_str(), to.scheme_str()) {
        (_, Some("https")) | (Some("http"), Some("http")) => Ok(to),
        (_, Some("http")) => Err(RedirectError::Downgrade),
        _ => Err(RedirectError::Scheme),
    }
}

async fn read<B>(body: B, host: String, max_bytes: usize) -> Result<Bytes, RemoteError>
where
    B: BodyExt<Error: Into<Box<dyn Error + Send + Sync>>>,
{
    match Limited::new(body, max_bytes).collect().await {
        Ok(body) => Ok(body.to_bytes()),
        Err(error) if error.is::<LengthLimitError>() => Err(RemoteError::TooLarge { host, limit: max_bytes }),
        Err(error) => Err(RemoteError::Broken { host, cause: root_cause(&*error) }),
    }
}

fn root_cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}

fn basic_authorization(user: &str) -> String {
    let (name, password) = user.split_once(':').unwrap_or((user, ""));
    let credentials: Vec<u8> = percent_encoding::percent_decode_str(&format!("{name}:{password}")).collect();
    format!("Basic {}", base64::engine::general_purpose::STANDARD.encode(credentials))
}
