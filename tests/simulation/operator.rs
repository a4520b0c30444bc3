//! An operator's requests, while nodes fail.

use std::time::Duration;

use futures_util::future::join;
use quoll_io::runtime::Runtime;
use quoll_io::runtime::sim::Sim;
use quoll_wire::ResponseError::{MessageTooLarge, RequestTimedOut};
use quoll_wire::messages::create_partitions_request::CreatePartitionsTopic;
use quoll_wire::messages::describe_quorum_request::{PartitionData, TopicData};
use quoll_wire::messages::incremental_alter_configs_request::{AlterConfigsResource, AlterableConfig};
use quoll_wire::messages::{
    CreatePartitionsRequest, DescribeQuorumRequest, DescribeQuorumResponse, ElectLeadersRequest,
    IncrementalAlterConfigsRequest, TopicName,
};

use crate::nodes::Roles::Both;
use crate::nodes::{self, Host};
use crate::scenario::TOPIC;
use crate::seeds::for_each_seed;
use crate::trio::{ALL, Trio, wait};
use crate::{dice, leaders};

impl Trio {
    async fn limit_all_batches(&self, bytes: usize) {
        let config = AlterableConfig::default().with_name("message.max.bytes".into());
        let config = config.with_value(Some(bytes.to_string().into()));
        let cluster = AlterConfigsResource::default().with_resource_type(4).with_configs(vec![config]);
        let request = IncrementalAlterConfigsRequest::default().with_resources(vec![cluster]);
        assert_eq!(self.ask(2, &request, 1).await.responses[0].error_code, 0);
    }

    pub(crate) async fn grow_to(&self, id: usize, count: i32) -> i16 {
        let topic = CreatePartitionsTopic::default().with_name(TopicName(TOPIC.into())).with_assignments(None);
        let request = CreatePartitionsRequest::default().with_topics(vec![topic.with_count(count)]);
        self.ask(id, &request.with_timeout_ms(20_000), 3).await.results[0].error_code
    }

    async fn quorum(&self, id: usize) -> DescribeQuorumResponse {
        let topic = TopicData::default().with_topic_name(TopicName("__cluster_metadata".into()));
        let topic = topic.with_partitions(vec![PartitionData::default()]);
        self.ask(id, &DescribeQuorumRequest::default().with_topics(vec![topic]), 2).await
    }
}

#[test]
fn a_live_setting_outlasts_the_controllers_log_a_lost_disk_and_a_power_cut() {
    for_each_seed(3, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        trio.fill(1, 0..1).await;
        trio.limit_all_batches(100).await;
        // So many later entries that only checkpoints hold the setting.
        for count in 2..40 {
            assert_eq!(trio.grow_to(2, count).await, 0);
        }
        trio.host(1).machine.cut_power();
        trio.host(1).machine.wipe();
        trio.host(1).boot();
        for _ in 0..2 {
            wait(10).await;
            trio.until_led_by(1, 3).await;
            assert_eq!(trio.produce(1, ALL, 1).await, Err(MessageTooLarge.code()));
            trio.hosts.iter().for_each(|host| host.machine.cut_power());
            trio.hosts.iter().for_each(Host::boot);
        }
    });
}

#[test]
fn partitions_are_added_once_and_without_an_error_when_the_controller_dies_meanwhile() {
    for_each_seed(30, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        let controller = trio.quorum(1).await.topics[0].partitions[0].leader_id.0 as usize;
        let asked = controller % 3 + 1;
        let kill = async {
            Sim::sleep(Duration::from_micros(dice::within(0..20_000) as u64)).await;
            trio.host(controller).machine.kill();
        };
        assert_eq!(join(trio.grow_to(asked, 3), kill).await.0, 0);
        let host = trio.host(asked);
        assert_eq!(leaders::describe(&nodes::client(&[host]), host).await.unwrap().len(), 3);
    });
}

#[test]
fn any_node_has_the_lead_moved_back_and_no_record_is_lost() {
    for_each_seed(6, async |world| {
        let mut hosts = Host::cluster(&world, &[Both; 3]);
        hosts.iter_mut().for_each(|host| host.set("auto.leader.rebalance.enable", "false"));
        let trio = Trio::start(hosts).await;
        trio.host(1).machine.kill();
        trio.until_led_by(2, 2).await;
        trio.fill(2, 0..3).await;
        trio.host(1).boot();
        wait(15).await;
        trio.until_led_by(2, 3).await;

        let request = ElectLeadersRequest::default().with_topic_partitions(None);
        let response = trio.ask(dice::within(1..4), &request, 2).await;
        assert_eq!(response.replica_election_results[0].partition_result[0].error_code, 0);
        trio.fill(1, 3..6).await;
        trio.until_serves(1, 0..6).await;
    });
}

#[test]
fn the_quorum_shows_who_is_down_until_there_is_none() {
    for_each_seed(3, async |world| {
        let trio = Trio::start(Host::cluster(&world, &[Both; 3])).await;
        trio.host(3).machine.kill();
        assert_eq!(trio.grow_to(1, 2).await, 0);
        wait(2).await;
        let quorum = trio.quorum(2).await.topics.remove(0).partitions.remove(0);
        assert_eq!(quorum.current_voters.len(), 3);
        for voter in quorum.current_voters {
            let signs = [voter.log_end_offset < quorum.high_watermark, voter.last_caught_up_timestamp == -1];
            assert_eq!(signs, [voter.replica_id.0 == 3; 2], "{voter:?}");
        }
        trio.host(2).machine.kill();
        wait(2).await;
        assert_eq!(trio.quorum(1).await.error_code, RequestTimedOut.code());
    });
}
