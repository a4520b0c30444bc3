//! AddRaftVoter (KIP-853). The node has registered its listeners already, so those in the request are passed over.

use quoll_core::ids::NodeId;
use quoll_core::metadata::Change;
use quoll_io::runtime::Runtime;
use quoll_wire::messages::{AddRaftVoterRequest, AddRaftVoterResponse};

use super::{Client, deadline, verdict};

pub(super) async fn answer<R: Runtime>(
    client: &Client<R>,
    _: i16,
    request: AddRaftVoterRequest,
) -> AddRaftVoterResponse {
    let change = Change::AddVoter(NodeId(request.voter_id), request.voter_directory_id);
    let (code, message) =
        verdict(client.change_members(request.cluster_id, change, deadline::<R>(request.timeout_ms)).await);
    AddRaftVoterResponse::default().with_error_code(code).with_error_message(message)
}
