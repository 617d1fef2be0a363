//! The shared store: four keys in Valkey or Redis, each step on them one script.

use std::sync::LazyLock;
use std::time::Duration;

use redis::{Client, Connection, FromRedisValue, Script, ScriptInvocation};

use super::backend::{self, Backend, Changes, FORMAT, Position, REMEMBERED_REMOVALS, Write};
use super::random_name;

/// Reading 250,000 bans takes the server about one second.
const TIMEOUT: Duration = Duration::from_secs(4);

/// A hash of the format, the epoch, the revision and the floor. A hash of the texts. Two sorted
/// sets of keys by revision: the present rows and the removed ones.
const KEYS: [&str; 4] = [
    "redan:meta",
    "redan:texts",
    "redan:present",
    "redan:removed",
];

/// Takes the reader's epoch and revision. A server that has evicted one key counts as empty, so that
/// the replicas fill it again.
static CHANGES: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if redis.call('HLEN', KEYS[2]) ~= redis.call('ZCARD', KEYS[3]) then
            redis.call('DEL', unpack(KEYS))
        end
        local meta = redis.call('HMGET', KEYS[1], 'format', 'epoch', 'revision', 'floor')
        local epoch, revision, floor = meta[2] or '', tonumber(meta[3] or 0), tonumber(meta[4] or 0)
        local since = tonumber(ARGV[2])
        local whole = epoch ~= ARGV[1] or since > revision or since < floor
        local rows = {}
        for set = 3, 4 do
            local after = whole and '-inf' or '(' .. ARGV[2]
            local found = redis.call('ZRANGEBYSCORE', KEYS[set], after, '+inf', 'WITHSCORES')
            for i = 1, #found, 2 do
                local text = redis.call('HGET', KEYS[2], found[i])
                rows[#rows + 1] = {found[i], tonumber(found[i + 1]), text}
            end
        end
        return {meta[1], epoch, revision, floor, whole and 1 or 0, rows}",
    )
});

/// Takes the format, the expected epoch, a new one, and how many removals to remember. Then three
/// for each write: the key, the expected revision or '', and the text or ''.
static COMMIT: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "if (redis.call('HGET', KEYS[1], 'epoch') or '') ~= ARGV[2] then return 0 end
        for i = 5, #ARGV, 3 do
            local expected = tonumber(ARGV[i + 1])
            if expected and expected ~= tonumber(redis.call('ZSCORE', KEYS[3], ARGV[i]) or 0) then
                return 0
            end
        end
        local time, last = redis.call('TIME'), redis.call('HGET', KEYS[1], 'revision') or 0
        local revision = string.format('%d', math.max(last + 1, time[1] * 1000 + time[2] / 1000))
        redis.call('HSET', KEYS[1], 'revision', revision)
        if ARGV[2] == '' then redis.call('HSET', KEYS[1], 'format', ARGV[1], 'epoch', ARGV[3]) end
        for i = 5, #ARGV, 3 do
            local into, from = KEYS[3], KEYS[4]
            if ARGV[i + 2] == '' then
                into, from = from, into
                redis.call('HDEL', KEYS[2], ARGV[i])
            else
                redis.call('HSET', KEYS[2], ARGV[i], ARGV[i + 2])
            end
            redis.call('ZADD', into, revision, ARGV[i])
            redis.call('ZREM', from, ARGV[i])
        end
        local floor = redis.call('ZREVRANGE', KEYS[4], ARGV[4], ARGV[4], 'WITHSCORES')[2]
        if floor then
            redis.call('ZREMRANGEBYSCORE', KEYS[4], '-inf', floor)
            redis.call('HSET', KEYS[1], 'floor', string.format('%d', floor))
        end
        return 1",
    )
});

pub struct Valkey {
    client: Client,
    connection: Option<Connection>,
    /// The server may have restarted with older data, to which others have added since.
    has_reconnected: bool,
    /// What the server said of itself when we last connected.
    run_id: String,
}

impl Valkey {
    pub fn new(client: Client) -> Self {
        Self {
            client,
            connection: None,
            has_reconnected: false,
            run_id: String::new(),
        }
    }

    fn connect(&mut self) -> anyhow::Result<Connection> {
        if let Some(open) = self.connection.take() {
            return Ok(open);
        }
        let mut connection = self.client.get_connection_with_timeout(TIMEOUT)?;
        connection.set_read_timeout(Some(TIMEOUT))?;
        connection.set_write_timeout(Some(TIMEOUT))?;
        // A managed service may not answer this.
        let facts: String = redis::cmd("INFO")
            .query(&mut connection)
            .unwrap_or_default();
        let fact = |name| facts.lines().find_map(|line| line.strip_prefix(name));
        let run_id = fact("run_id:").map_or_else(random_name, str::to_owned);
        if std::mem::replace(&mut self.run_id, run_id) != self.run_id {
            if fact("aof_enabled:") == Some("0") {
                tracing::warn!(
                    "the store may lose recent changes in a crash; set `appendonly yes` there"
                );
            }
            if fact("maxmemory_policy:allkeys").is_some() {
                tracing::warn!(
                    "the store may evict bans; set `maxmemory-policy volatile-ttl` there"
                );
            }
        }
        self.has_reconnected = true;
        Ok(connection)
    }

    /// A connection without an answer is dropped, since a late one would be taken for the next. So is
    /// one to a server that is no longer the primary.
    fn run<T: FromRedisValue>(&mut self, script: &mut ScriptInvocation<'_>) -> anyhow::Result<T> {
        let mut connection = self.connect()?;
        let answer = script.key(&KEYS).invoke(&mut connection);
        let refusal = answer.as_ref().err().map(redis::RedisError::code);
        if !matches!(refusal, Some(None | Some("READONLY"))) {
            self.connection = Some(connection);
        }
        Ok(answer?)
    }
}

impl Backend for Valkey {
    fn changes(&mut self, since: &Position) -> anyhow::Result<Changes> {
        self.connection = Some(self.connect()?);
        let epoch = if self.has_reconnected {
            "?"
        } else {
            &since.epoch
        };
        let (format, epoch, revision, floor, is_whole, rows): (Option<u32>, _, _, _, _, _) =
            self.run(CHANGES.arg(epoch).arg(since.revision))?;
        format.map_or(Ok(()), backend::expect_format)?;
        self.has_reconnected = false;
        Ok(Changes {
            position: Position { epoch, revision },
            floor,
            is_whole,
            rows,
        })
    }

    fn incarnation(&self) -> &str {
        &self.run_id
    }

    fn commit(&mut self, epoch: &str, writes: &[Write]) -> anyhow::Result<bool> {
        let mut script = COMMIT.arg(FORMAT);
        (script.arg(epoch).arg(random_name())).arg(REMEMBERED_REMOVALS);
        for write in writes {
            let expected = write.expected.map(|revision| revision.to_string());
            (script.arg(&write.key).arg(expected.unwrap_or_default()))
                .arg(write.text.as_deref().unwrap_or_default());
        }
        self.run(&mut script)
    }
}
