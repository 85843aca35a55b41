CREATE TABLE chunk (
    session_id text NOT NULL COLLATE "C",
    number bigint NOT NULL,
    text text NOT NULL COLLATE "C"
);
CREATE TABLE draft (
    session_id text NOT NULL COLLATE "C",
    id text NOT NULL COLLATE "C",
    draft text NOT NULL COLLATE "C"
);
CREATE TABLE entry (
    session_id text NOT NULL COLLATE "C",
    place bigint NOT NULL,
    id text NOT NULL COLLATE "C",
    role text NOT NULL COLLATE "C",
    turn_id text NOT NULL COLLATE "C",
    text text NOT NULL COLLATE "C",
    data text COLLATE "C",
    call_id text COLLATE "C",
    partial boolean NOT NULL
);
CREATE TABLE host (
    id text NOT NULL COLLATE "C",
    expires_at double precision NOT NULL
);
CREATE TABLE message (
    session_id text NOT NULL COLLATE "C",
    id text NOT NULL COLLATE "C",
    principal text NOT NULL COLLATE "C",
    permission text NOT NULL COLLATE "C",
    digest text NOT NULL COLLATE "C",
    "position" bigint NOT NULL,
    accepted_at double precision NOT NULL,
    collect boolean NOT NULL,
    sender text COLLATE "C",
    hops bigint NOT NULL,
    state text NOT NULL COLLATE "C",
    reason text COLLATE "C",
    revision bigint NOT NULL,
    promoted_by text COLLATE "C",
    promoted_at double precision,
    turn_id text COLLATE "C",
    steering boolean NOT NULL,
    handed_off_at double precision,
    place bigint,
    finished_at double precision
);
CREATE TABLE meta (
    name text NOT NULL COLLATE "C",
    value bigint NOT NULL
);
CREATE TABLE request (
    session_id text NOT NULL COLLATE "C",
    id text NOT NULL COLLATE "C",
    request text NOT NULL COLLATE "C",
    live boolean NOT NULL,
    permission text COLLATE "C"
);
CREATE TABLE session (
    id text NOT NULL COLLATE "C",
    key text NOT NULL COLLATE "C",
    version bigint NOT NULL,
    commit_id text NOT NULL COLLATE "C",
    overtaken text COLLATE "C",
    owner text COLLATE "C",
    settings text NOT NULL COLLATE "C",
    paused boolean NOT NULL,
    hold text COLLATE "C",
    hold_until double precision,
    hold_cause text COLLATE "C",
    restart_held boolean NOT NULL,
    blocked text COLLATE "C",
    failures bigint NOT NULL,
    queue_length bigint NOT NULL,
    running boolean NOT NULL,
    turns_opened bigint NOT NULL,
    turns_ended bigint NOT NULL,
    turns_reported bigint NOT NULL,
    positions bigint NOT NULL,
    places bigint NOT NULL,
    history_from bigint NOT NULL
);
CREATE TABLE turn (
    session_id text NOT NULL COLLATE "C",
    id text NOT NULL COLLATE "C",
    kind text NOT NULL COLLATE "C",
    permission text NOT NULL COLLATE "C",
    mode text NOT NULL COLLATE "C",
    provider text COLLATE "C",
    model text COLLATE "C",
    opened_at double precision NOT NULL,
    hops bigint NOT NULL,
    inputs text NOT NULL COLLATE "C",
    plan_id text COLLATE "C",
    retry_of text COLLATE "C",
    retried_by text COLLATE "C",
    status text NOT NULL COLLATE "C",
    error text COLLATE "C",
    ceiling text NOT NULL COLLATE "C",
    starts bigint NOT NULL,
    unproven_starts bigint NOT NULL,
    retries bigint NOT NULL,
    proven boolean NOT NULL,
    ending text COLLATE "C",
    aborting boolean NOT NULL,
    open_calls text NOT NULL COLLATE "C",
    reply_place bigint,
    ended_at double precision
);
INSERT INTO chunk VALUES ('cut', 0, '"half a repl"');
INSERT INTO draft VALUES ('cut', 'running', '{"text":"running","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('cut', 'steering', '{"text":"steering","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('cut', 'queued', '{"text":"queued","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('done', 'retried', '{"text":"retried","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('done', 'rich', '{"text":"nul \u0000, quote '', 😀","attachments":[{"uri":"data:,hi","name":"hi.txt","media_type":"text/plain"}],"metadata":{"tags":[1,2.5,null]}}');
INSERT INTO draft VALUES ('held', 'edited', '{"text":"edited twice","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('held', 'cancelled', '{"text":"cancelled","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('held', 'promoted', '{"text":"promoted","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('backoff', 'limited', '{"text":"limited","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('plan', 'plan it', '{"text":"plan it","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('owed', 'unreported', '{"text":"unreported","attachments":[],"metadata":{}}');
INSERT INTO entry VALUES ('cut', 1, 'running', 'user', '7aa1574c419854a800000002-t000001', '""', NULL, NULL, false);
INSERT INTO entry VALUES ('cut', 2, '7aa1574c419854a800000002-e2', 'assistant', '7aa1574c419854a800000002-t000001', '"let me look"', NULL, NULL, false);
INSERT INTO entry VALUES ('cut', 3, '7aa1574c419854a800000002-e3', 'tool_call', '7aa1574c419854a800000002-t000001', '"rm"', '{"path":"build"}', 'call', false);
INSERT INTO entry VALUES ('done', 1, 'retried', 'user', '7aa1574c419854a800000011-t000001', '""', NULL, NULL, false);
INSERT INTO entry VALUES ('done', 2, '7aa1574c419854a800000011-e2', 'tool_result', '7aa1574c419854a800000011-t000002', '"42"', NULL, 'call', false);
INSERT INTO entry VALUES ('done', 3, '7aa1574c419854a800000011-e3', 'assistant', '7aa1574c419854a800000011-t000002', '"echo: retried"', NULL, NULL, false);
INSERT INTO entry VALUES ('done', 4, '7aa1574c419854a800000011-e4', 'summary', '7aa1574c419854a800000011-t000003', '"summary of 3 entries"', NULL, NULL, false);
INSERT INTO entry VALUES ('done', 5, 'rich', 'user', '7aa1574c419854a800000011-t000004', '""', NULL, NULL, false);
INSERT INTO entry VALUES ('done', 6, '7aa1574c419854a800000011-e6', 'assistant', '7aa1574c419854a800000011-t000004', '"echo: nul \u0000, quote '', 😀"', NULL, NULL, false);
INSERT INTO entry VALUES ('backoff', 1, 'limited', 'user', '7aa1574c419854a80000003c-t000001', '""', NULL, NULL, false);
INSERT INTO entry VALUES ('plan', 1, 'plan it', 'user', '7aa1574c419854a800000043-t000001', '""', NULL, NULL, false);
INSERT INTO entry VALUES ('plan', 2, '7aa1574c419854a800000043-e2', 'assistant', '7aa1574c419854a800000043-t000001', '"echo: plan it"', NULL, NULL, false);
INSERT INTO entry VALUES ('owed', 1, 'unreported', 'user', '7aa1574c419854a80000004d-t000001', '""', NULL, NULL, false);
INSERT INTO entry VALUES ('owed', 2, '7aa1574c419854a80000004d-e2', 'assistant', '7aa1574c419854a80000004d-t000001', '"echo: unreported"', NULL, NULL, false);
INSERT INTO message VALUES ('cut', 'running', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '1e540d8cd5fc4e47f1d40d57b2171e71', 2, 1798880091.4825296, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '7aa1574c419854a800000002-t000001', false, 1798880091.4825296, 1, 1798880091.4848082);
INSERT INTO message VALUES ('cut', 'steering', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '3165abbbea36b0c43a4a094c8c486b07', 6, 1798880091.4911919, false, NULL, 0, 'handed_off', NULL, 0, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1798880091.4911919, '7aa1574c419854a800000002-t000001', true, 1798880091.4917264, NULL, NULL);
INSERT INTO message VALUES ('cut', 'queued', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '5eef2cdadbcc4f9a1a4c2d4012972c02', 7, 1798880091.4926014, false, NULL, 0, 'accepted', NULL, 0, NULL, NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO message VALUES ('done', 'retried', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', 'e511a43e5ce37d0b7d3f1014cfc510a3', 2, 1798880091.4932604, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '7aa1574c419854a800000011-t000001', false, 1798880091.4932604, 1, 1798880091.4938653);
INSERT INTO message VALUES ('done', 'rich', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '4e249f979954d76892532bf9f0b6d2aa', 4, 1798880091.5107353, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '7aa1574c419854a800000011-t000004', false, 1798880091.5128136, 5, 1798880091.5133448);
INSERT INTO message VALUES ('held', 'edited', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', '97db253954f36806db76bd2ca7a8c72c', 1, 1798880091.5162945, true, NULL, 0, 'accepted', NULL, 1, NULL, NULL, NULL, false, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'cancelled', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', '365eeaa32c8bcddf877e6ddb16be975c', 2, 1798880091.5167933, true, NULL, 0, 'cancelled', 'retracted', 0, NULL, NULL, NULL, false, NULL, NULL, 1798880091.5181432);
INSERT INTO message VALUES ('held', 'promoted', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', 'e0818a1a8ae6f960688d976f47bbc681', 4, 1798880091.5172925, true, NULL, 0, 'accepted', NULL, 0, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 1798880091.5185535, NULL, false, NULL, NULL, NULL);
INSERT INTO message VALUES ('backoff', 'limited', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '65b09c853bb4c02a3f082b74350e7ff8', 2, 1798880091.519116, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '7aa1574c419854a80000003c-t000001', false, 1798880091.519116, 1, 1798880091.519664);
INSERT INTO message VALUES ('plan', 'plan it', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '00f47e4e9e64b2efc046f9315b12f430', 2, 1798880091.5256155, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '7aa1574c419854a800000043-t000001', false, 1798880091.5256155, 1, 1798880091.5261157);
INSERT INTO message VALUES ('owed', 'unreported', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', 'e10040025ba7f1e2689f162da42f84c0', 2, 1798880091.5276847, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '7aa1574c419854a80000004d-t000001', false, 1798880091.5276847, 1, 1798880091.5283928);
INSERT INTO meta VALUES ('version', 1);
INSERT INTO meta VALUES ('channel', 2743016509080033304);
INSERT INTO request VALUES ('cut', '7aa1574c419854a800000002-r000003', '{"id":"7aa1574c419854a800000002-r000003","kind":"tool","turn_id":"7aa1574c419854a800000002-t000001","tool":"rm","args":{"path":"build"},"effect":"execute","questions":[],"plan":null,"expires_at":"2027-01-02T09:24:51.486360Z","state":"open","answer":null,"answered_by":null}', true, NULL);
INSERT INTO request VALUES ('plan', '7aa1574c419854a800000043-r000003', '{"id":"7aa1574c419854a800000043-r000003","kind":"plan","turn_id":"7aa1574c419854a800000043-t000001","tool":null,"args":null,"effect":null,"questions":[],"plan":"1. do it","expires_at":null,"state":"open","answer":null,"answered_by":null}', true, NULL);
INSERT INTO session VALUES ('cut', '7aa1574c419854a800000002', 9, '7aa1574c419854a800000000.7aa1574c419854a800000059', NULL, '7aa1574c419854a800000000', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[]}', false, NULL, NULL, NULL, false, NULL, 0, 1, true, 1, 0, 0, 7, 3, 1);
INSERT INTO session VALUES ('done', '7aa1574c419854a800000011', 18, '7aa1574c419854a800000000.7aa1574c419854a800000031', NULL, NULL, '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[]}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 4, 4, 4, 4, 6, 4);
INSERT INTO session VALUES ('held', '7aa1574c419854a80000002f', 8, '7aa1574c419854a800000000.7aa1574c419854a80000003b', NULL, '7aa1574c419854a800000000', '{"permission":"auto","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[]}', true, NULL, NULL, NULL, false, NULL, 0, 2, false, 0, 0, 0, 4, 0, 1);
INSERT INTO session VALUES ('backoff', '7aa1574c419854a80000003c', 3, '7aa1574c419854a800000000.7aa1574c419854a800000041', NULL, '7aa1574c419854a800000000', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[]}', false, 'backoff', 1830416091.5202088, 'RetryLater: the agent asked to be started again in 3.1536e+07 s', false, NULL, 0, 0, false, 1, 0, 0, 2, 1, 1);
INSERT INTO session VALUES ('plan', '7aa1574c419854a800000043', 6, '7aa1574c419854a800000000.7aa1574c419854a80000004f', NULL, '7aa1574c419854a800000000', '{"permission":"ask","mode":"plan","provider":null,"model":null,"project":null,"allowed_tools":[]}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 1, 1, 1, 3, 2, 1);
INSERT INTO session VALUES ('owed', '7aa1574c419854a80000004d', 3, '7aa1574c419854a800000000.7aa1574c419854a800000053', NULL, '7aa1574c419854a800000000', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[]}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 1, 1, 0, 2, 2, 1);
INSERT INTO turn VALUES ('cut', '7aa1574c419854a800000002-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798880091.4825296, 0, '["running"]', NULL, NULL, NULL, 'running', NULL, 'auto', 1, 0, 0, true, NULL, false, '["call"]', 2, NULL);
INSERT INTO turn VALUES ('done', '7aa1574c419854a800000011-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798880091.4932604, 0, '["retried"]', NULL, NULL, '7aa1574c419854a800000011-t000002', 'failed', 'ConnectionError: no route', 'auto', 1, 0, 0, true, NULL, false, '[]', NULL, 1798880091.505443);
INSERT INTO turn VALUES ('done', '7aa1574c419854a800000011-t000002', 'prompt', 'ask', 'default', NULL, NULL, 1798880091.5062592, 0, '["retried"]', NULL, '7aa1574c419854a800000011-t000001', NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 3, 1798880091.509146);
INSERT INTO turn VALUES ('done', '7aa1574c419854a800000011-t000003', 'compact', 'ask', 'default', NULL, NULL, 1798880091.5096872, 0, '[]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', NULL, 1798880091.5128136);
INSERT INTO turn VALUES ('done', '7aa1574c419854a800000011-t000004', 'prompt', 'ask', 'default', NULL, NULL, 1798880091.5128136, 0, '["rich"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 6, 1798880091.5142634);
INSERT INTO turn VALUES ('backoff', '7aa1574c419854a80000003c-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798880091.519116, 0, '["limited"]', NULL, NULL, NULL, 'pending', 'RetryLater: the agent asked to be started again in 3.1536e+07 s', 'auto', 1, 0, 1, true, NULL, false, '[]', NULL, NULL);
INSERT INTO turn VALUES ('plan', '7aa1574c419854a800000043-t000001', 'prompt', 'ask', 'plan', NULL, NULL, 1798880091.5256155, 0, '["plan it"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798880091.5270517);
INSERT INTO turn VALUES ('owed', '7aa1574c419854a80000004d-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798880091.5276847, 0, '["unreported"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798880091.529143);
ALTER TABLE ONLY chunk
    ADD CONSTRAINT chunk_pkey PRIMARY KEY (session_id, number);
ALTER TABLE ONLY draft
    ADD CONSTRAINT draft_pkey PRIMARY KEY (session_id, id);
ALTER TABLE ONLY entry
    ADD CONSTRAINT entry_pkey PRIMARY KEY (session_id, place);
ALTER TABLE ONLY host
    ADD CONSTRAINT host_pkey PRIMARY KEY (id);
ALTER TABLE ONLY message
    ADD CONSTRAINT message_pkey PRIMARY KEY (session_id, id);
ALTER TABLE ONLY meta
    ADD CONSTRAINT meta_pkey PRIMARY KEY (name);
ALTER TABLE ONLY request
    ADD CONSTRAINT request_pkey PRIMARY KEY (session_id, id);
ALTER TABLE ONLY session
    ADD CONSTRAINT session_pkey PRIMARY KEY (id);
ALTER TABLE ONLY turn
    ADD CONSTRAINT turn_pkey PRIMARY KEY (session_id, id);
CREATE INDEX message_unfinished ON message USING btree (session_id, finished_at) WHERE (finished_at IS NULL);
CREATE INDEX request_live ON request USING btree (session_id, live) WHERE live;
CREATE INDEX session_unfinished ON session USING btree (owner) WHERE (owner IS NOT NULL);
ALTER TABLE ONLY chunk
    ADD CONSTRAINT chunk_session_id_fkey FOREIGN KEY (session_id) REFERENCES session(id) ON DELETE CASCADE;
ALTER TABLE ONLY draft
    ADD CONSTRAINT draft_session_id_fkey FOREIGN KEY (session_id) REFERENCES session(id) ON DELETE CASCADE;
ALTER TABLE ONLY entry
    ADD CONSTRAINT entry_session_id_fkey FOREIGN KEY (session_id) REFERENCES session(id) ON DELETE CASCADE;
ALTER TABLE ONLY message
    ADD CONSTRAINT message_session_id_fkey FOREIGN KEY (session_id) REFERENCES session(id) ON DELETE CASCADE;
ALTER TABLE ONLY request
    ADD CONSTRAINT request_session_id_fkey FOREIGN KEY (session_id) REFERENCES session(id) ON DELETE CASCADE;
ALTER TABLE ONLY turn
    ADD CONSTRAINT turn_session_id_fkey FOREIGN KEY (session_id) REFERENCES session(id) ON DELETE CASCADE;
