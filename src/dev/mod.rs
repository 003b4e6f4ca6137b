//! `flumen dev`: a gateway, a worker and a private Redis, with everything kept in one directory.

mod banner;
mod redis;
mod samples;
mod state;

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use clap::{Arg, Args};
use flumen_store::{Store, StoreSettings};
use flumen_telemetry::{self as telemetry, LogStyle};
use tokio_util::sync::CancellationToken;

use self::redis::PrivateRedis;
use self::state::State;
use crate::data_dir::{DEV_JSON, DataDir, DataDirArgument, DevInfo};
use crate::{output, serve};

const LOOPBACK: [&str; 2] = ["127.0.0.0/8", "::1/128"];
/// The settings that say where the data is and how it is encrypted.
const DECIDED_BY_DEV: [&str; 8] = [
    "history",
    "redis",
    "redis_password",
    "redis_ca_file",
    "sentinel_username",
    "sentinel_password",
    "replica_acks",
    "secret_key",
];

#[derive(Args)]
#[group(id = "dev")]
#[command(mut_args(withdraw_if_decided))]
pub struct Arguments {
    #[command(flatten)]
    data_dir: DataDirArgument,
    /// Let assistants run exposed workflows, through `flumen mcp`
    #[arg(long, env = "FLUMEN_AGENTS", value_parser = clap::builder::BoolishValueParser::new())]
    agents: bool,
    #[command(flatten)]
    pub gateway: serve::gateway::Arguments,
    #[command(flatten)]
    worker: flumen_worker::Settings,
}

/// Variables that were exported for a real fleet must not reach the private Redis.
fn withdraw_if_decided(flag: Arg) -> Arg {
    if DECIDED_BY_DEV.contains(&flag.get_id().as_str()) { flag.env(None).hide(true) } else { flag }
}

pub async fn run(arguments: Arguments) -> Result<()> {
    let _telemetry = telemetry::init("flumen-dev", LogStyle::Plain)?;
    let store = &arguments.gateway.store;
    ensure!(
        store.redis.is_none() && store.secret_key.is_none() && store.history.is_none(),
        "`flumen dev` has a Redis, a history and a secret key of its own. To choose them with --redis, \
         --history and --secret-key, run `flumen gateway` and `flumen worker`."
    );
    let shutdown = serve::prepare_process()?;
    let data = arguments.data_dir.resolve()?;
    data.make_directory("redis")?;
    let _lock = data.lock("dev.lock")?.with_context(|| {
        let path = data.path().display();
        format!("Another `flumen dev` is running on {path}. Stop it, or give another --data-dir.")
    })?;
    data.remove(DEV_JSON)?;
    let listener = serve::listen(arguments.gateway.listen)?;
    let mut redis = PrivateRedis::start(&data).await?;
    let served = serve_on(&mut redis, arguments, &data, listener, shutdown).await;
    served.and(data.remove(DEV_JSON)).and(redis.stop().await)
}

async fn serve_on(
    redis: &mut PrivateRedis,
    Arguments { agents, gateway, mut worker, .. }: Arguments,
    data: &DataDir,
    listener: TcpListener,
    shutdown: CancellationToken,
) -> Result<()> {
    let serve::gateway::Arguments { settings: mut gateway, threads, store, .. } = gateway;
    let mut state = State::load(data)?;
    let (url, secret_key) = (redis.url().await?, state.keyring()?);
    let history = Some(data.history_url());
    let settings =
        StoreSettings { redis: Some(url), secret_key: Some(secret_key), history, ..store };
    let services = async {
        let Some(store) = shutdown.run_until_cancelled(Store::connect(settings)).await else {
            return Ok(());
        };
        let store = store?;
        store.finish_upgrade().await?;
        let tenant = state.ensure_tenant_and_key(&store, data).await?;
        crate::agents::on_start(data, &store, tenant, agents).await?;
        let url = flumen_gateway::own_url(listener.local_addr()?).origin().ascii_serialization();
        let info = DevInfo { url, api_key: state.api_key.clone() };
        gateway.operator_key.get_or_insert_with(|| info.api_key.clone());
        let connect_command = crate::agents::command_line(data, "agents connect");
        gateway.dev = Some(flumen_gateway::Dev { api_key: info.api_key.clone(), connect_command });
        worker.outbound.mail_dir = Some(data.join("mail"));
        if worker.outbound.egress_allow.is_empty() {
            worker.outbound.egress_allow = LOOPBACK.map(|net| net.parse().expect("a CIDR")).into();
        }
        let welcome = async {
            let order = samples::ensure(&store, tenant, &mut state, data).await?;
            data.write_json(DEV_JSON, &info)?;
            output::print(banner::compose(&info, store.keyring()?, data, order.as_deref())?)
        };
        tokio::try_join!(
            async {
                let (store, stop) = (store.clone(), shutdown.clone());
                Ok(flumen_gateway::run(gateway, threads.count(), store, listener, stop).await?)
            },
            async {
                Ok(flumen_worker::run(
                    worker,
                    threads.count(),
                    store.clone(),
                    None,
                    shutdown.clone(),
                )
                .await?)
            },
            async { shutdown.run_until_cancelled(welcome).await.unwrap_or(Ok(())) },
        )?;
        Ok(())
    };
    tokio::select! {
        served = services => served,
        failure = redis.failure() => Err(failure),
    }
}
