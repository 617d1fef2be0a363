//! The budgets that replicas share. The store's clock is the only one.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use redis::aio::MultiplexedConnection;
use redis::{AsyncConnectionConfig, Client, Script};
use tokio::sync::Mutex;

use super::Budget;

const TIMEOUT: Duration = Duration::from_secs(1);
/// After a failure, requests get their answer at once for this long.
const REST: Duration = Duration::from_millis(500);

/// Takes a key for each budget, and its share and window. Time counts from 2023, to leave Lua's
/// numbers room for fractions of a microsecond.
static SPEND: LazyLock<Script> = LazyLock::new(|| {
    Script::new(
        "local time = redis.call('TIME')
        local now, wait, full = (time[1] - 1700000000) * 1000000 + time[2], 0, {}
        for i, key in ipairs(KEYS) do
            full[i] = math.max(tonumber(redis.call('GET', key) or 0), now) + ARGV[2 * i - 1]
            wait = math.max(wait, math.floor(full[i] - ARGV[2 * i] - now))
        end
        if wait > 0 then return wait end
        for i, key in ipairs(KEYS) do
            local life = string.format('%d', math.ceil((full[i] - now) / 1000) + 1)
            redis.call('SET', key, string.format('%.3f', full[i]), 'PX', life)
        end
        return 0",
    )
});

enum Link {
    Open(MultiplexedConnection),
    Closed { until: Instant },
}

pub struct Counters {
    client: Client,
    link: Mutex<Link>,
}

impl Counters {
    pub fn new(client: Client) -> Self {
        let link = Mutex::new(Link::Closed {
            until: Instant::now(),
        });
        Self { client, link }
    }

    pub async fn spend(&self, budgets: &[Budget]) -> Option<u64> {
        let mut script = SPEND.prepare_invoke();
        for Budget { key, quota } in budgets {
            (script
                .key(format!("redan:rate:{key:032x}"))
                .arg(quota.share()))
            .arg(quota.window());
        }
        let outcome = script.invoke_async(&mut self.connection().await?).await;
        if let Err(error) = &outcome {
            let link = &mut *self.link.lock().await;
            if matches!(link, Link::Open(_)) {
                tracing::error!("the store does not count global limits: {error}");
                *link = Link::Closed {
                    until: Instant::now() + REST,
                };
            }
        }
        outcome.ok()
    }

    async fn connection(&self) -> Option<MultiplexedConnection> {
        let link = &mut *self.link.lock().await;
        match link {
            Link::Open(connection) => return Some(connection.clone()),
            Link::Closed { until } if Instant::now() < *until => return None,
            Link::Closed { .. } => {}
        }
        let patience = AsyncConnectionConfig::new()
            .set_connection_timeout(Some(TIMEOUT))
            .set_response_timeout(Some(TIMEOUT));
        let opened = self
            .client
            .get_multiplexed_async_connection_with_config(&patience)
            .await
            .ok();
        let closed = || Link::Closed {
            until: Instant::now() + REST,
        };
        *link = opened.clone().map_or_else(closed, Link::Open);
        opened
    }
}
