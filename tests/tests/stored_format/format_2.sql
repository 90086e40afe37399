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

UPDATE exq_outbox_identity SET id = 'eb5218f8f1ea9fc821790f336c3ad0fc';
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (1, 'exq', E'{"content":{"job":{"jid":"outbox relayed","payload":"{\\"class\\":\\"Memo\\",\\"args\\":[\\"outbox relayed\\"],\\"queue\\":\\"relayed\\",\\"jid\\":\\"outbox relayed\\",\\"retry\\":25,\\"created_at\\":1767270608.409108,\\"enqueued_at\\":1767270608.409108}","queue":"relayed"}},"exq_prepared":1,"id":"92f9d4d2feaa1a36246dad36","made_at":1767270608.409277,"namespace":"exq"}', '2026-01-01 12:30:08.411518+00');
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (2, 'exq', E'{"content":{"job":{"delay":3600.0,"jid":"outbox waiting","payload":"{\\"exq_route\\":\\"acme:normal\\",\\"class\\":\\"Memo\\",\\"args\\":[\\"outbox waiting\\"],\\"queue\\":\\"default\\",\\"jid\\":\\"outbox waiting\\",\\"retry\\":25,\\"created_at\\":1767270610.925567,\\"enqueued_at\\":1767274210.925567}","queue":"default"}},"exq_prepared":1,"id":"89703e1d89165073a81724f9","made_at":1767270610.925711,"namespace":"exq"}', '2026-01-01 12:30:10.927146+00');
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (3, 'exq', E'{"content":{"batch":{"has_chosen_id":false,"id":"fbafc6a307150b16600ccd0b","members":[{"jid":"outbox member","payload":"{\\"class\\":\\"Memo\\",\\"args\\":[\\"outbox member\\"],\\"queue\\":\\"default\\",\\"jid\\":\\"outbox member\\",\\"retry\\":25,\\"created_at\\":1767270610.927623,\\"enqueued_at\\":1767270610.927623,\\"exq_batch\\":\\"fbafc6a307150b16600ccd0b\\"}","queue":"default"}],"name":"","on_complete":[],"on_success":[{"jid":"outbox callback","payload":"{\\"args\\":[\\"outbox callback\\"],\\"class\\":\\"Memo\\",\\"created_at\\":1767270610.927718,\\"exq_callback\\":\\"fbafc6a307150b16600ccd0b\\",\\"jid\\":\\"outbox callback\\",\\"queue\\":\\"default\\",\\"retry\\":25}","queue":"default"}]}},"exq_prepared":1,"id":"194f22d65bbea56794b705fb","made_at":1767270610.927951,"namespace":"exq"}', '2026-01-01 12:30:10.92838+00');
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (4, 'exq', '{"class":"Memo","args":["outbox by hand"],"partition":7}', '2026-01-01 12:30:10.929106+00');
