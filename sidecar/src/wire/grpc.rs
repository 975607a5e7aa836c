//! The four gRPC services.

use futures::stream::{BoxStream, StreamExt};
use lanista_api::resources::{Counter, List};
use lanista_api::syntax::quoted;
use tonic::service::Routes;
use tonic::{Request, Response, Status, Streaming};

use super::MAX_REQUEST_BYTES;
use crate::proto::stable::{Empty, GameServer, KeyValue};
use crate::proto::{alpha, beta, extension, stable};
use crate::{Sdk, SdkError};

type Reply<T> = Result<Response<T>, Status>;

pub fn routes(sdk: &Sdk) -> axum::Router {
    let service = || Service(sdk.clone());
    Routes::new(stable::sdk_server::SdkServer::new(service()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(beta::sdk_server::SdkServer::new(service()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(alpha::sdk_server::SdkServer::new(service()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .add_service(extension::sdk_server::SdkServer::new(service()).max_decoding_message_size(MAX_REQUEST_BYTES))
        .into_axum_router()
        .reset_fallback()
}

struct Service(Sdk);

fn reply<T>(message: T) -> Reply<T> {
    Ok(Response::new(message))
}

#[tonic::async_trait]
impl stable::sdk_server::Sdk for Service {
    async fn ready(&self, _: Request<Empty>) -> Reply<Empty> {
        self.0.ready();
        reply(Empty {})
    }

    async fn allocate(&self, _: Request<Empty>) -> Reply<Empty> {
        self.0.allocate().await?;
        reply(Empty {})
    }

    async fn shutdown(&self, _: Request<Empty>) -> Reply<Empty> {
        self.0.shutdown();
        reply(Empty {})
    }

    async fn reserve(&self, request: Request<stable::Duration>) -> Reply<Empty> {
        self.0.reserve(request.get_ref().seconds).await?;
        reply(Empty {})
    }

    async fn health(&self, mut pings: Request<Streaming<Empty>>) -> Reply<Empty> {
        while pings.get_mut().message().await?.is_some() {
            self.0.health();
        }
        reply(Empty {})
    }

    async fn get_game_server(&self, _: Request<Empty>) -> Reply<GameServer> {
        reply(self.0.game_server())
    }

    type WatchGameServerStream = BoxStream<'static, Result<GameServer, Status>>;

    async fn watch_game_server(&self, _: Request<Empty>) -> Reply<Self::WatchGameServerStream> {
        reply(self.0.watch().map(Ok).boxed())
    }

    async fn set_label(&self, request: Request<KeyValue>) -> Reply<Empty> {
        self.0.set_label(&request.get_ref().key, &request.get_ref().value)?;
        reply(Empty {})
    }

    async fn set_annotation(&self, request: Request<KeyValue>) -> Reply<Empty> {
        self.0.set_annotation(&request.get_ref().key, &request.get_ref().value)?;
        reply(Empty {})
    }
}

pub fn counter_message(name: String, Counter { count, capacity }: Counter) -> beta::Counter {
    beta::Counter { name, count, capacity }
}

pub fn list_message(name: String, List { capacity, values }: List) -> beta::List {
    beta::List { name, capacity, values }
}

pub async fn update_counter(sdk: &Sdk, request: beta::CounterUpdateRequest) -> Result<beta::Counter, SdkError> {
    let (capacity, count) = (request.capacity.map(|given| given.value), request.count.map(|given| given.value));
    let counter = sdk.update_counter(&request.name, capacity, count, request.count_diff).await?;
    Ok(counter_message(request.name, counter))
}

/// A mask with no path stands for the fields that are not empty: the Node.js SDK's `setListCapacity` sends one.
pub async fn update_list(sdk: &Sdk, list: beta::List, mask: &[String]) -> Result<beta::List, SdkError> {
    if let Some(path) = mask.iter().find(|path| !["name", "capacity", "values"].contains(&path.as_str())) {
        return Err(SdkError::Invalid(format!("The update mask may name capacity and values, not {}", quoted(path))));
    }
    let takes = |field, is_set| if mask.is_empty() { is_set } else { mask.iter().any(|path| path == field) };
    let capacity = takes("capacity", list.capacity != 0).then_some(list.capacity);
    let values = takes("values", !list.values.is_empty()).then_some(list.values.as_slice());
    if mask.is_empty() && capacity.is_none() && values.is_none() {
        return Err(SdkError::Invalid("The update mask must name capacity, values or both".into()));
    }
    let updated = sdk.update_list(&list.name, capacity, values).await?;
    Ok(list_message(list.name, updated))
}

#[tonic::async_trait]
impl beta::sdk_server::Sdk for Service {
    async fn get_counter(&self, request: Request<beta::GetCounterRequest>) -> Reply<beta::Counter> {
        let counter = self.0.counter(&request.get_ref().name)?;
        reply(counter_message(request.into_inner().name, counter))
    }

    async fn update_counter(&self, request: Request<beta::UpdateCounterRequest>) -> Reply<beta::Counter> {
        let update = request.into_inner().counter_update_request;
        let update = update.ok_or_else(|| SdkError::Invalid("counterUpdateRequest is required".into()))?;
        reply(update_counter(&self.0, update).await?)
    }

    async fn get_list(&self, request: Request<beta::GetListRequest>) -> Reply<beta::List> {
        let list = self.0.list(&request.get_ref().name)?;
        reply(list_message(request.into_inner().name, list))
    }

    async fn update_list(&self, request: Request<beta::UpdateListRequest>) -> Reply<beta::List> {
        let beta::UpdateListRequest { list: Some(list), update_mask: Some(mask) } = request.into_inner() else {
            return Err(SdkError::Invalid("list and update_mask are required".into()).into());
        };
        reply(update_list(&self.0, list, &mask.paths).await?)
    }

    async fn add_list_value(&self, request: Request<beta::AddListValueRequest>) -> Reply<beta::List> {
        let list = self.0.add_list_value(&request.get_ref().name, &request.get_ref().value).await?;
        reply(list_message(request.into_inner().name, list))
    }

    async fn remove_list_value(&self, request: Request<beta::RemoveListValueRequest>) -> Reply<beta::List> {
        let list = self.0.remove_list_value(&request.get_ref().name, &request.get_ref().value).await?;
        reply(list_message(request.into_inner().name, list))
    }
}

#[tonic::async_trait]
impl alpha::sdk_server::Sdk for Service {
    async fn player_connect(&self, request: Request<alpha::PlayerId>) -> Reply<alpha::Bool> {
        reply(alpha::Bool { bool: self.0.player_connect(&request.get_ref().player_id)? })
    }

    async fn player_disconnect(&self, request: Request<alpha::PlayerId>) -> Reply<alpha::Bool> {
        reply(alpha::Bool { bool: self.0.player_disconnect(&request.get_ref().player_id) })
    }

    async fn set_player_capacity(&self, request: Request<alpha::Count>) -> Reply<alpha::Empty> {
        self.0.set_player_capacity(request.get_ref().count)?;
        reply(alpha::Empty {})
    }

    async fn get_player_capacity(&self, _: Request<alpha::Empty>) -> Reply<alpha::Count> {
        reply(alpha::Count { count: self.0.player_capacity() })
    }

    async fn get_player_count(&self, _: Request<alpha::Empty>) -> Reply<alpha::Count> {
        reply(alpha::Count { count: self.0.player_count() })
    }

    async fn is_player_connected(&self, request: Request<alpha::PlayerId>) -> Reply<alpha::Bool> {
        reply(alpha::Bool { bool: self.0.is_player_connected(&request.get_ref().player_id) })
    }

    async fn get_connected_players(&self, _: Request<alpha::Empty>) -> Reply<alpha::PlayerIdList> {
        reply(alpha::PlayerIdList { list: self.0.connected_players() })
    }
}

pub async fn conditional_ready(
    sdk: &Sdk,
    request: extension::ConditionalReadyRequest,
) -> Result<extension::ConditionalReadyResponse, SdkError> {
    let ready = sdk.conditional_ready(&request.resource_version).await?;
    Ok(extension::ConditionalReadyResponse { ready, game_server: Some(sdk.core().message()) })
}

#[tonic::async_trait]
impl extension::sdk_server::Sdk for Service {
    async fn conditional_ready(
        &self,
        request: Request<extension::ConditionalReadyRequest>,
    ) -> Reply<extension::ConditionalReadyResponse> {
        reply(conditional_ready(&self.0, request.into_inner()).await?)
    }
}
