//! Reads a watch response: one JSON event a line.

use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::stream::{self, StreamExt};
use http_body_util::BodyExt;
use hyper::body::Body;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::time::{Instant, timeout_at};

use super::status::refusal;
use super::transport::describe;
use crate::follow::identify;
use crate::{StoreError, WatchEvent, WatchStream};

/// How long past its agreed end a silent watch is still trusted.
const GRACE: Duration = Duration::from_secs(5);

/// The server was asked to end the watch after `length`. If it does not, the path to it is dead.
pub(super) fn events<B>(body: B, length: Duration, max_line_bytes: usize) -> WatchStream
where
    B: Body<Data = Bytes, Error: std::error::Error> + Send + Unpin + 'static,
{
    let reader = Reader { body, buffer: BytesMut::new(), searched: 0, ends: Instant::now() + length, max_line_bytes };
    stream::try_unfold(reader, |mut reader| async move { Ok(reader.next().await?.map(|event| (event, reader))) })
        .boxed()
}

struct Reader<B> {
    body: B,
    buffer: BytesMut,
    /// How much of the buffer is known to hold no line end.
    searched: usize,
    ends: Instant,
    max_line_bytes: usize,
}

impl<B: Body<Data = Bytes, Error: std::error::Error + 'static> + Unpin> Reader<B> {
    async fn next(&mut self) -> Result<Option<WatchEvent>, StoreError> {
        loop {
            if let Some(at) = memchr::memchr(b'\n', &self.buffer[self.searched..]) {
                let length = std::mem::take(&mut self.searched) + at + 1;
                let event = parse(&self.buffer[..length]);
                self.buffer.advance(length);
                return event.map(Some);
            }
            self.searched = self.buffer.len();
            if self.searched > self.max_line_bytes {
                return Err(broken(format!("an event is longer than {} bytes", self.max_line_bytes)));
            }
            match timeout_at(self.ends.max(Instant::now()) + GRACE, self.body.frame()).await {
                Err(_) => return Err(broken("it has gone silent".into())),
                Ok(None) if self.buffer.is_empty() => return Ok(None),
                Ok(None) => return Err(broken("it ended inside an event".into())),
                Ok(Some(Err(error))) => return Err(broken(describe(&error))),
                Ok(Some(Ok(frame))) => self.buffer.extend_from_slice(&frame.into_data().unwrap_or_default()),
            }
        }
    }
}

fn broken(why: String) -> StoreError {
    StoreError::Unavailable(format!("the watch broke: {why}"))
}

fn parse(line: &[u8]) -> Result<WatchEvent, StoreError> {
    #[derive(Deserialize)]
    struct Line<'a> {
        r#type: &'a str,
        #[serde(borrow)]
        object: &'a RawValue,
    }
    let Line { r#type, object } = serde_json::from_slice(line).map_err(|error| broken(error.to_string()))?;
    let object = object.get().as_bytes();
    match r#type {
        "ADDED" | "MODIFIED" => Ok(WatchEvent::Put(Bytes::copy_from_slice(object))),
        "DELETED" => Ok(WatchEvent::Deleted(Bytes::copy_from_slice(object))),
        "BOOKMARK" => Ok(WatchEvent::Bookmark(identify(object).1)),
        _ => {
            let status: serde_json::Value = serde_json::from_slice(object).unwrap_or_default();
            Err(refusal(status["code"].as_u64().and_then(|code| code.try_into().ok()).unwrap_or(500), object))
        }
    }
}

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use futures::Stream;
    use http_body_util::StreamBody;
    use hyper::body::Frame;
    use lanista_api::Version;

    use super::*;

    const LINES: &str = concat!(
        "{\"type\":\"ADDED\",\"object\":{\"a\":\"é\\n\"}}\n",
        "{\"type\":\"BOOKMARK\",\"object\":{\"metadata\":{\"resourceVersion\":\"7\"}}}\n",
        "{\"type\":\"ERROR\",\"object\":{\"code\":410}}\n",
    );

    async fn read(chunks: impl Stream<Item = &'static [u8]> + Send + 'static) -> Vec<Result<WatchEvent, StoreError>> {
        let body = StreamBody::new(chunks.map(|chunk| Ok::<_, Infallible>(Frame::data(Bytes::from(chunk)))).boxed());
        events(body, Duration::from_secs(10), 100).collect().await
    }

    #[tokio::test]
    async fn events_survive_any_split_into_chunks() {
        for size in 1..=LINES.len() {
            let events = read(stream::iter(LINES.as_bytes().chunks(size))).await;
            assert!(matches!(
                &events[..],
                [Ok(WatchEvent::Put(object)), Ok(WatchEvent::Bookmark(Version(7))), Err(StoreError::TooOld)]
                    if object == "{\"a\":\"é\\n\"}"
            ));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn silence_an_endless_line_and_a_cut_line_each_break_the_watch() {
        let why = |events: Vec<Result<WatchEvent, StoreError>>| events[0].clone().unwrap_err().to_string();
        let start = Instant::now();
        assert!(why(read(stream::pending()).await).contains("silent"));
        assert_eq!(start.elapsed(), Duration::from_secs(15));
        assert!(why(read(stream::repeat(&b"xx"[..])).await).contains("longer than 100 bytes"));
        assert!(why(read(stream::iter([&b"{"[..]])).await).contains("inside an event"));
    }
}
