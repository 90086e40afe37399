-- The tables of exq's outbox. It is safe to run twice.

CREATE TABLE IF NOT EXISTS exq_outbox (
    id bigint GENERATED ALWAYS AS IDENTITY,
    namespace text NOT NULL,
    job text NOT NULL,
    created_at timestamptz NOT NULL DEFAULT clock_timestamp() CHECK (isfinite(created_at)),
    PRIMARY KEY (namespace, id)
) WITH (autovacuum_vacuum_scale_factor = 0, autovacuum_vacuum_threshold = 10000);

-- One row, which tells this outbox from others that feed the same Redis.
CREATE TABLE IF NOT EXISTS exq_outbox_identity (
    is_only boolean PRIMARY KEY DEFAULT true CHECK (is_only),
    id text NOT NULL DEFAULT md5(random()::text || clock_timestamp()::text)
);
INSERT INTO exq_outbox_identity DEFAULT VALUES ON CONFLICT DO NOTHING;
