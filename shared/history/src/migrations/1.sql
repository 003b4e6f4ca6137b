-- docs/history-tables.md explains each column. The same text serves PostgreSQL and SQLite.
-- Columns of a fixed width come first, so that PostgreSQL adds no padding.

CREATE TABLE flumen_workflows (
    id UUID PRIMARY KEY,
    tenant_id UUID NOT NULL,
    revision BIGINT NOT NULL,
    keep_succeeded_ms BIGINT NOT NULL,
    keep_failed_ms BIGINT NOT NULL,
    next_expiry_us BIGINT NOT NULL,
    is_deleted BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX flumen_workflows_by_expiry ON flumen_workflows (next_expiry_us);
CREATE INDEX flumen_workflows_by_tenant ON flumen_workflows (tenant_id);

CREATE TABLE flumen_revisions (
    workflow_id UUID NOT NULL,
    revision BIGINT NOT NULL,
    tenant_id UUID NOT NULL,
    last_used_us BIGINT NOT NULL,
    name TEXT NOT NULL,
    document TEXT NOT NULL,
    PRIMARY KEY (workflow_id, revision)
);

CREATE TABLE flumen_runs (
    id UUID PRIMARY KEY,
    tenant_id UUID NOT NULL,
    workflow_id UUID NOT NULL,
    revision BIGINT NOT NULL,
    created_us BIGINT NOT NULL,
    finished_us BIGINT NOT NULL,
    batch_key BIGINT,
    retried_us BIGINT,
    parts BIGINT,
    parts_bytes BIGINT,
    retry_of UUID,
    retried_by UUID,
    is_superseded BOOLEAN NOT NULL,
    is_dismissed BOOLEAN NOT NULL,
    is_erased BOOLEAN NOT NULL,
    status TEXT NOT NULL,
    source TEXT NOT NULL,
    mode TEXT NOT NULL,
    batch_id TEXT,
    record_id TEXT,
    error_code TEXT,
    error_step TEXT,
    error_message TEXT,
    search_keys BYTEA,
    body BYTEA
);
CREATE INDEX flumen_runs_by_tenant ON flumen_runs (tenant_id, status, created_us);
CREATE INDEX flumen_runs_by_workflow ON flumen_runs (workflow_id, status, created_us);
CREATE INDEX flumen_runs_by_batch ON flumen_runs (batch_key, status, created_us) WHERE batch_key IS NOT NULL;
CREATE INDEX flumen_runs_unresolved_by_tenant ON flumen_runs (tenant_id, status, created_us)
    WHERE status = 'failed' AND source <> 'test' AND NOT is_superseded AND NOT is_dismissed AND NOT is_erased;
CREATE INDEX flumen_runs_unresolved_by_workflow ON flumen_runs (workflow_id, status, created_us)
    WHERE status = 'failed' AND source <> 'test' AND NOT is_superseded AND NOT is_dismissed AND NOT is_erased;

CREATE TABLE flumen_run_parts (
    run_id UUID NOT NULL,
    part BIGINT NOT NULL,
    workflow_id UUID NOT NULL,
    body BYTEA NOT NULL,
    PRIMARY KEY (run_id, part)
);
CREATE INDEX flumen_run_parts_by_workflow ON flumen_run_parts (workflow_id);

CREATE TABLE flumen_search_keys (
    search_key BIGINT NOT NULL,
    created_us BIGINT NOT NULL,
    run_id UUID NOT NULL
);
CREATE INDEX flumen_search_keys_by_key ON flumen_search_keys (search_key, created_us);

CREATE TABLE flumen_run_counts (
    workflow_id UUID NOT NULL,
    minute_us BIGINT NOT NULL,
    runs BIGINT NOT NULL,
    status TEXT NOT NULL,
    PRIMARY KEY (workflow_id, minute_us, status)
);

CREATE TABLE flumen_ledger (
    tenant_id UUID NOT NULL,
    position BIGINT NOT NULL,
    at_us BIGINT NOT NULL,
    batch_key BIGINT,
    member_id UUID NOT NULL,
    leaderboard_id UUID,
    workflow_id UUID,
    run_id UUID,
    key_id UUID,
    email TEXT,
    field TEXT NOT NULL,
    action TEXT NOT NULL,
    amount TEXT,
    value TEXT,
    batch_id TEXT,
    record_id TEXT,
    key_name TEXT,
    PRIMARY KEY (tenant_id, position)
);
CREATE INDEX flumen_ledger_by_member ON flumen_ledger (member_id, position);
CREATE INDEX flumen_ledger_by_workflow ON flumen_ledger (workflow_id, position) WHERE workflow_id IS NOT NULL;
CREATE INDEX flumen_ledger_by_batch ON flumen_ledger (batch_key, position) WHERE batch_key IS NOT NULL;

CREATE TABLE flumen_member_emails (
    tenant_id UUID NOT NULL,
    member_id UUID NOT NULL,
    email TEXT NOT NULL,
    PRIMARY KEY (tenant_id, email, member_id)
);
CREATE INDEX flumen_member_emails_by_member ON flumen_member_emails (member_id);

CREATE TABLE flumen_audit (
    tenant_id UUID NOT NULL,
    position BIGINT NOT NULL,
    at_us BIGINT NOT NULL,
    key_id UUID,
    workflow_id UUID,
    run_id UUID,
    action TEXT NOT NULL,
    key_name TEXT NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (tenant_id, position)
);
