//! A Redis Cluster of three shards.

use crate::sentinel::{is_synced_replica, wait_for_replication};
use crate::server::Kind;
use crate::{Redis, RedisBuilder, eventually};

const SHARDS: [[&str; 2]; 3] = [["0", "5460"], ["5461", "10922"], ["10923", "16383"]];

/// The options of a [`Cluster`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ClusterBuilder {
    servers: RedisBuilder,
    replicas: bool,
    has_one_shard: bool,
}

impl ClusterBuilder {
    /// The options of every node.
    pub fn servers(mut self, options: RedisBuilder) -> Self {
        self.servers = options;
        self
    }

    /// Gives each primary a replica, which takes over within a few seconds if it is killed.
    pub fn replicas(mut self) -> Self {
        self.replicas = true;
        self
    }

    /// Gives one primary all the slots.
    pub fn one_shard(mut self) -> Self {
        self.has_one_shard = true;
        self
    }

    /// Starts the nodes, and waits until the cluster is up.
    pub fn start(self) -> Cluster {
        let mut options = (self.servers.config("cluster-node-timeout 2000"))
            .config("cluster-replica-validity-factor 0")
            .config("cluster-allow-replica-migration no");
        options.kind = Kind::ClusterNode;
        let shards = if self.has_one_shard { &[["0", "16383"]][..] } else { &SHARDS };
        let count = shards.len() * if self.replicas { 2 } else { 1 };
        let nodes: Vec<_> = (0..count).map(|_| options.clone().start()).collect();
        let (primaries, replicas) = nodes.split_at(shards.len());

        for (primary, [first, last]) in primaries.iter().zip(shards) {
            primary.run(&["CLUSTER", "ADDSLOTSRANGE", first, last]);
        }
        for (index, node) in nodes.iter().enumerate() {
            node.run(&["CLUSTER", "SET-CONFIG-EPOCH", &(index + 1).to_string()]);
        }
        // A loaded machine may let a handshake time out, and then it is forgotten.
        eventually("the nodes to meet", || {
            let pairs = nodes.iter().flat_map(|node| nodes.iter().map(move |other| (node, other)));
            pairs.filter(|(node, other)| !meet(node, other)).count() == 0
        });
        for (replica, primary) in replicas.iter().zip(primaries) {
            eventually("a replica to meet its primary", || {
                replica.try_query::<()>(&["CLUSTER", "REPLICATE", &id(primary)]).is_ok()
            });
        }
        eventually("the replicas to be in sync", || replicas.iter().all(is_synced_replica));
        eventually("every node to know the whole cluster", || {
            nodes.iter().all(|node| {
                let table: String = node.query(&["CLUSTER", "NODES"]);
                is_ok(node) && table.matches("slave").count() == replicas.len()
            })
        });
        Cluster { nodes }
    }
}

/// A running cluster. Its methods find a shard by any key in it, such as `{shop}`.
#[derive(Debug)]
pub struct Cluster {
    nodes: Vec<Redis>,
}

impl Cluster {
    /// Starts three primaries without replicas.
    pub fn start() -> Self {
        Self::builder().start()
    }

    /// Options for a cluster.
    pub fn builder() -> ClusterBuilder {
        ClusterBuilder::default()
    }

    /// `redis+cluster://…`, with the password and every node.
    pub fn url(&self) -> String {
        let hosts: Vec<_> = self.nodes.iter().map(Redis::address).collect();
        let (scheme, userinfo) = (self.nodes[0].scheme(), self.nodes[0].userinfo());
        format!("{scheme}+cluster://{userinfo}{}", hosts.join(","))
    }

    /// The first primaries, then the first replicas.
    pub fn nodes(&self) -> &[Redis] {
        &self.nodes
    }

    /// The node that serves `key`. Waits until exactly one that is up does.
    pub fn primary(&self, key: &str) -> &Redis {
        eventually("one live primary for the key", || {
            let mut serving = self.live().filter(|node| {
                // ASK comes from the owner of a slot that is being migrated.
                let reply = node.try_query::<()>(&["EXISTS", key]);
                reply.err().is_none_or(|error| error.code() == Some("ASK"))
            });
            serving.next().filter(|_| serving.next().is_none())
        })
    }

    /// The replica of the node that serves `key`. Waits until there is one in sync.
    pub fn replica(&self, key: &str) -> &Redis {
        let port = Some(self.primary(key).port().to_string());
        eventually("a replica for the key", || {
            self.live().find(|node| node.info("master_port") == port && is_synced_replica(node))
        })
    }

    /// Waits until the replica has every write that the primary of `key` has taken so far.
    pub fn wait_for_replication(&self, key: &str) {
        wait_for_replication(self.primary(key), self.replica(key));
    }

    /// Makes the primary of `key` and its replica swap roles, and returns the new primary.
    pub fn failover(&self, key: &str) -> &Redis {
        let replica = self.replica(key);
        replica.run(&["CLUSTER", "FAILOVER"]);
        eventually("the replica to take over", || self.primary(key).port() == replica.port());
        // A node that has yet to hear of the new primary could never elect another.
        let new = id(replica);
        let knows = |node: &Redis| {
            let table: String = node.query(&["CLUSTER", "NODES"]);
            is_ok(node)
                && table.lines().any(|line| line.starts_with(&new) && line.contains("master"))
        };
        eventually("every node to know of the failover", || self.live().all(knows));
        replica
    }

    /// Begins to move the slot of `key` to another primary. No key has moved yet.
    pub fn begin_migration(&self, key: &str) -> Migration<'_> {
        let source = self.primary(key);
        let target = self.primaries().find(|node| node.port() != source.port());
        let target = target.expect("no other primary is up");
        let slot = source.query::<u16>(&["CLUSTER", "KEYSLOT", key]).to_string();
        target.run(&["CLUSTER", "SETSLOT", &slot, "IMPORTING", &id(source)]);
        source.run(&["CLUSTER", "SETSLOT", &slot, "MIGRATING", &id(target)]);
        Migration { cluster: self, slot, source, target }
    }

    fn live(&self) -> impl Iterator<Item = &Redis> {
        self.nodes.iter().filter(|node| node.is_up())
    }

    fn primaries(&self) -> impl Iterator<Item = &Redis> {
        self.live().filter(|node| node.info("role").is_some_and(|role| role == "master"))
    }
}

/// A slot on its way from one primary to another.
#[derive(Debug)]
#[must_use = "the slot is half moved until `finish` is called"]
pub struct Migration<'a> {
    cluster: &'a Cluster,
    slot: String,
    source: &'a Redis,
    target: &'a Redis,
}

impl<'a> Migration<'a> {
    /// Moves at most `count` keys, and returns how many that were.
    pub fn move_keys(&self, count: usize) -> usize {
        let keys: Vec<String> =
            self.source.query(&["CLUSTER", "GETKEYSINSLOT", &self.slot, &count.to_string()]);
        if !keys.is_empty() {
            let port = self.target.port().to_string();
            let mut command = vec!["MIGRATE", "127.0.0.1", &port, "", "0", "60000"];
            command.extend(self.target.password().into_iter().flat_map(|word| ["AUTH", word]));
            command.push("KEYS");
            command.extend(keys.iter().map(String::as_str));
            self.source.run(&command);
        }
        keys.len()
    }

    /// Moves the remaining keys, hands the slot over, and returns its new primary.
    pub fn finish(self) -> &'a Redis {
        while self.move_keys(100) > 0 {}
        let owner = id(self.target);
        // The target goes first, or it and the source would redirect to each other.
        for node in [self.target].into_iter().chain(self.cluster.primaries()) {
            node.run(&["CLUSTER", "SETSLOT", &self.slot, "NODE", &owner]);
        }
        self.target
    }
}

/// Whether `node` knows `other`. If it doesn't, and no handshake is under way, this begins one.
fn meet(node: &Redis, other: &Redis) -> bool {
    let is_known = node.query::<String>(&["CLUSTER", "NODES"]).contains(&id(other));
    if !is_known {
        let (port, bus) = (other.port().to_string(), other.ports.bus.number().to_string());
        node.run(&["CLUSTER", "MEET", "127.0.0.1", &port, &bus]);
    }
    is_known
}

fn id(node: &Redis) -> String {
    node.query(&["CLUSTER", "MYID"])
}

fn is_ok(node: &Redis) -> bool {
    node.query::<String>(&["CLUSTER", "INFO"]).contains("cluster_state:ok")
}
