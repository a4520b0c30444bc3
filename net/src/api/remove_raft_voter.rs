//! RemoveRaftVoter (KIP-853). The node goes on following the controller's log.

use quoll_core::ids::NodeId;
use quoll_core::metadata::Change;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{RemoveRaftVoterRequest, RemoveRaftVoterResponse};

use super::{ALTER_TIMEOUT, Client, verdict};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: RemoveRaftVoterRequest,
) -> RemoveRaftVoterResponse {
    let change = Change::RemoveVoter(NodeId(request.voter_id), request.voter_directory_id);
    let (code, message) = verdict(client.change_members(request.cluster_id, change, R::now() + ALTER_TIMEOUT).await);
    RemoveRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}
