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

UPDATE exq_outbox_identity SET id = '571a7db220847c3d765fe1fe07eb6edd';
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (1, 'exq', E'{"content":{"job":{"jid":"outbox relayed","payload":"{\\"class\\":\\"Memo\\",\\"args\\":[\\"outbox relayed\\"],\\"queue\\":\\"relayed\\",\\"jid\\":\\"outbox relayed\\",\\"retry\\":25,\\"created_at\\":1767270609.614333,\\"enqueued_at\\":1767270609.614333}","queue":"relayed"}},"exq_prepared":1,"id":"b0023813c66dcb3025ea0706","made_at":1767270609.61449,"namespace":"exq"}', '2026-01-01 12:30:09.617497+00');
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (2, 'exq', E'{"content":{"job":{"delay":3600.0,"jid":"outbox waiting","payload":"{\\"exq_route\\":\\"acme:normal\\",\\"class\\":\\"Memo\\",\\"args\\":[\\"outbox waiting\\"],\\"queue\\":\\"default\\",\\"jid\\":\\"outbox waiting\\",\\"retry\\":25,\\"created_at\\":1767270612.197572,\\"enqueued_at\\":1767274212.197572}","queue":"default"}},"exq_prepared":1,"id":"4936bd3c679cab333dfb4fee","made_at":1767270612.197736,"namespace":"exq"}', '2026-01-01 12:30:12.199484+00');
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (3, 'exq', E'{"content":{"batch":{"has_chosen_id":false,"id":"8fe469831b149a264251e138","members":[{"jid":"outbox member","payload":"{\\"class\\":\\"Memo\\",\\"args\\":[\\"outbox member\\"],\\"queue\\":\\"default\\",\\"jid\\":\\"outbox member\\",\\"retry\\":25,\\"created_at\\":1767270612.200064,\\"enqueued_at\\":1767270612.200064,\\"exq_batch\\":\\"8fe469831b149a264251e138\\"}","queue":"default"}],"name":"","on_complete":[],"on_success":[{"jid":"outbox callback","payload":"{\\"args\\":[\\"outbox callback\\"],\\"class\\":\\"Memo\\",\\"created_at\\":1767270612.200209,\\"exq_callback\\":\\"8fe469831b149a264251e138\\",\\"jid\\":\\"outbox callback\\",\\"queue\\":\\"default\\",\\"retry\\":25}","queue":"default"}]}},"exq_prepared":1,"id":"e1b172bae35057ad1f8406a8","made_at":1767270612.20055,"namespace":"exq"}', '2026-01-01 12:30:12.20107+00');
INSERT INTO exq_outbox OVERRIDING SYSTEM VALUE VALUES (4, 'exq', '{"class":"Memo","args":["outbox by hand"],"partition":7}', '2026-01-01 12:30:12.201774+00');
