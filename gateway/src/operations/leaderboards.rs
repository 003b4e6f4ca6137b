//! Leaderboards. Their scores are written by `leaderboard` steps.

use flumen_model::protocol::{Page, Result};
use flumen_store::{Leaderboard, LeaderboardSummary};

use super::arguments::{Named, Paged, WithId};
use super::call::Call;
use super::operation::{ADMIN, Deleted, Operation, route};

pub(super) fn operations() -> Vec<Operation> {
    let operations = [
        Operation::new(
            "list_leaderboards",
            route!(GET "/v1/leaderboards"),
            list,
            "Lists leaderboards by name.",
        ),
        Operation::new(
            "create_leaderboard",
            route!(POST "/v1/leaderboards"),
            create,
            "Creates an empty leaderboard. Steps name it by the `id` in the reply.",
        ),
        Operation::new(
            "get_leaderboard",
            route!(GET "/v1/leaderboards/{id}"),
            get,
            "Reads a leaderboard with a page of its entries, highest score first.",
        ),
        Operation::new(
            "delete_leaderboard",
            route!(DELETE "/v1/leaderboards/{id}"),
            delete,
            "Deletes a leaderboard and its scores. Steps that name it will fail.",
        ),
    ];
    operations.map(|operation| operation.rest_only(ADMIN)).into()
}

async fn list(call: Call, page: Paged) -> Result<Page<LeaderboardSummary>> {
    call.store().list_leaderboards(call.tenant(), page.limit(&call), page.cursor()).await
}

async fn create(call: Call, Named(name, _): Named) -> Result<Leaderboard> {
    call.store().create_leaderboard(call.tenant(), call.request, &name).await
}

async fn get(call: Call, WithId(id, page): WithId<Paged>) -> Result<Leaderboard> {
    call.store().leaderboard(call.tenant(), &id, page.limit(&call), page.cursor()).await
}

async fn delete(call: Call, WithId(id, _): WithId) -> Result<Deleted> {
    call.store().delete_leaderboard(call.tenant(), &id).await.map(Deleted::after)
}
