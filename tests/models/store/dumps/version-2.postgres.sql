CREATE TABLE chunk (
    session_id text NOT NULL COLLATE "C",
    number bigint NOT NULL,
    text text NOT NULL COLLATE "C",
    kind text NOT NULL COLLATE "C",
    call_id text COLLATE "C"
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
    partial boolean NOT NULL,
    created_at double precision,
    reasoning text COLLATE "C",
    usage text COLLATE "C"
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
    finished_at double precision,
    due_at double precision,
    debounce double precision,
    traceparent text COLLATE "C"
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
    permission text COLLATE "C",
    principal text COLLATE "C"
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
    last_position bigint NOT NULL,
    entry_count bigint NOT NULL,
    history_from bigint NOT NULL,
    "user" text COLLATE "C",
    created_at double precision,
    updated_at double precision,
    open_requests bigint NOT NULL,
    superseded text NOT NULL COLLATE "C",
    imported bigint NOT NULL,
    filling text COLLATE "C",
    erasing boolean NOT NULL,
    scheduled bigint NOT NULL,
    wake_at double precision,
    mend_attempts bigint NOT NULL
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
    ended_at double precision,
    principal text COLLATE "C",
    first_place bigint,
    started_at double precision,
    usage text COLLATE "C",
    partial boolean NOT NULL,
    resumable boolean NOT NULL,
    yielded boolean NOT NULL,
    waiting_calls text NOT NULL COLLATE "C"
);
INSERT INTO chunk VALUES ('cut', 8, '"half a repl"', 'text', NULL);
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
INSERT INTO entry VALUES ('cut', 1, 'running', 'user', '9548934ccd017d1800000003-t000001', '""', NULL, NULL, false, 1798898835.6692715, NULL, NULL);
INSERT INTO entry VALUES ('cut', 2, '9548934ccd017d1800000003-e2', 'assistant', '9548934ccd017d1800000003-t000001', '"let me look"', NULL, NULL, false, 1798898835.6815772, NULL, NULL);
INSERT INTO entry VALUES ('cut', 3, '9548934ccd017d1800000003-e3', 'tool_call', '9548934ccd017d1800000003-t000001', '"rm"', '{"path":"build"}', 'call', false, 1798898835.6868672, NULL, NULL);
INSERT INTO entry VALUES ('done', 1, 'retried', 'user', '9548934ccd017d1800000015-t000001', '""', NULL, NULL, false, 1798898835.733849, NULL, NULL);
INSERT INTO entry VALUES ('done', 2, '9548934ccd017d1800000015-e2', 'tool_result', '9548934ccd017d1800000015-t000002', '"42"', NULL, 'call', false, 1798898835.7612283, NULL, NULL);
INSERT INTO entry VALUES ('done', 3, '9548934ccd017d1800000015-e3', 'assistant', '9548934ccd017d1800000015-t000002', '"echo: retried"', NULL, NULL, false, 1798898835.765581, NULL, NULL);
INSERT INTO entry VALUES ('done', 4, '9548934ccd017d1800000015-e4', 'summary', '9548934ccd017d1800000015-t000003', '"summary of 3 entries"', NULL, NULL, false, 1798898835.7941873, NULL, NULL);
INSERT INTO entry VALUES ('done', 5, 'rich', 'user', '9548934ccd017d1800000015-t000004', '""', NULL, NULL, false, 1798898835.8014462, NULL, NULL);
INSERT INTO entry VALUES ('done', 6, '9548934ccd017d1800000015-e6', 'assistant', '9548934ccd017d1800000015-t000004', '"echo: nul \u0000, quote '', 😀"', NULL, NULL, false, 1798898835.809167, NULL, NULL);
INSERT INTO entry VALUES ('backoff', 1, 'limited', 'user', '9548934ccd017d1800000040-t000001', '""', NULL, NULL, false, 1798898835.857548, NULL, NULL);
INSERT INTO entry VALUES ('plan', 1, 'plan it', 'user', '9548934ccd017d1800000047-t000001', '""', NULL, NULL, false, 1798898835.8724, NULL, NULL);
INSERT INTO entry VALUES ('plan', 2, '9548934ccd017d1800000047-e2', 'assistant', '9548934ccd017d1800000047-t000001', '"echo: plan it"', NULL, NULL, false, 1798898835.8814428, NULL, NULL);
INSERT INTO entry VALUES ('owed', 1, 'unreported', 'user', '9548934ccd017d1800000051-t000001', '""', NULL, NULL, false, 1798898835.8896465, NULL, NULL);
INSERT INTO entry VALUES ('owed', 2, '9548934ccd017d1800000051-e2', 'assistant', '9548934ccd017d1800000051-t000001', '"echo: unreported"', NULL, NULL, false, 1798898835.8921163, NULL, NULL);
INSERT INTO message VALUES ('cut', 'running', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '1e540d8cd5fc4e47f1d40d57b2171e71', 2, 1798898835.65319, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '9548934ccd017d1800000003-t000001', false, 1798898835.65319, 1, 1798898835.6692715, NULL, NULL, NULL);
INSERT INTO message VALUES ('cut', 'steering', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '3165abbbea36b0c43a4a094c8c486b07', 6, 1798898835.7066061, false, NULL, 0, 'handed_off', NULL, 0, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1798898835.7066061, '9548934ccd017d1800000003-t000001', true, 1798898835.7099845, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('cut', 'queued', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '5eef2cdadbcc4f9a1a4c2d4012972c02', 7, 1798898835.716393, false, NULL, 0, 'accepted', NULL, 0, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('done', 'retried', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', 'e511a43e5ce37d0b7d3f1014cfc510a3', 2, 1798898835.7299075, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '9548934ccd017d1800000015-t000001', false, 1798898835.7299075, 1, 1798898835.733849, NULL, NULL, NULL);
INSERT INTO message VALUES ('done', 'rich', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '4e249f979954d76892532bf9f0b6d2aa', 4, 1798898835.7872791, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '9548934ccd017d1800000015-t000004', false, 1798898835.7972987, 5, 1798898835.8014462, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'edited', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', '97db253954f36806db76bd2ca7a8c72c', 1, 1798898835.8293202, true, NULL, 0, 'accepted', NULL, 1, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'cancelled', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', '365eeaa32c8bcddf877e6ddb16be975c', 2, 1798898835.8332999, true, NULL, 0, 'cancelled', 'retracted', 0, NULL, NULL, NULL, false, NULL, NULL, 1798898835.8453064, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'promoted', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', 'e0818a1a8ae6f960688d976f47bbc681', 4, 1798898835.8373077, true, NULL, 0, 'accepted', NULL, 0, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 1798898835.8492193, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('backoff', 'limited', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '65b09c853bb4c02a3f082b74350e7ff8', 2, 1798898835.8535197, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '9548934ccd017d1800000040-t000001', false, 1798898835.8535197, 1, 1798898835.857548, NULL, NULL, NULL);
INSERT INTO message VALUES ('plan', 'plan it', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '00f47e4e9e64b2efc046f9315b12f430', 2, 1798898835.8693728, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '9548934ccd017d1800000047-t000001', false, 1798898835.8693728, 1, 1798898835.8724, NULL, NULL, NULL);
INSERT INTO message VALUES ('owed', 'unreported', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', 'e10040025ba7f1e2689f162da42f84c0', 2, 1798898835.8857548, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '9548934ccd017d1800000051-t000001', false, 1798898835.8857548, 1, 1798898835.8896465, NULL, NULL, NULL);
INSERT INTO meta VALUES ('version', 2);
INSERT INTO meta VALUES ('channel', 491974466195835042);
INSERT INTO request VALUES ('cut', '9548934ccd017d1800000003-r000003', '{"id":"9548934ccd017d1800000003-r000003","kind":"tool","turn_id":"9548934ccd017d1800000003-t000001","tool":"rm","args":{"path":"build"},"effect":"execute","questions":[],"plan":null,"expires_at":"2027-01-02T14:37:15.691513Z","state":"open","answer":null,"answered_by":null,"call_id":null,"reason":null}', true, NULL, NULL);
INSERT INTO request VALUES ('plan', '9548934ccd017d1800000047-r000003', '{"id":"9548934ccd017d1800000047-r000003","kind":"plan","turn_id":"9548934ccd017d1800000047-t000001","tool":null,"args":null,"effect":null,"questions":[],"plan":"1. do it","expires_at":null,"state":"open","answer":null,"answered_by":null,"call_id":null,"reason":null}', true, NULL, NULL);
INSERT INTO session VALUES ('cut', '9548934ccd017d1800000003', 9, '9548934ccd017d1800000002.9548934ccd017d180000005d', NULL, '9548934ccd017d1800000002', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 1, true, 1, 0, 0, 8, 3, 1, NULL, 1798898835.65319, 1798898835.716393, 1, '[]', 0, NULL, false, 0, 1798900635.691513, 0);
INSERT INTO session VALUES ('done', '9548934ccd017d1800000015', 18, '9548934ccd017d1800000002.9548934ccd017d1800000034', NULL, NULL, '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 4, 4, 4, 4, 6, 4, NULL, 1798898835.729908, 1798898835.809167, 0, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('held', '9548934ccd017d1800000032', 8, '9548934ccd017d1800000002.9548934ccd017d180000003f', NULL, '9548934ccd017d1800000002', '{"permission":"auto","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', true, NULL, NULL, NULL, false, NULL, 0, 2, false, 0, 0, 0, 4, 0, 1, 'guest', 1798898835.817343, 1798898835.849219, 0, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('backoff', '9548934ccd017d1800000040', 3, '9548934ccd017d1800000002.9548934ccd017d1800000045', NULL, '9548934ccd017d1800000002', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, 'backoff', 1830434835.8614273, 'RetryLater: the agent asked to be started again in 3.1536e+07 s', false, NULL, 0, 0, false, 1, 0, 0, 2, 1, 1, NULL, 1798898835.85352, 1798898835.857548, 0, '[]', 0, NULL, false, 0, 1830434835.8614273, 0);
INSERT INTO session VALUES ('plan', '9548934ccd017d1800000047', 6, '9548934ccd017d1800000002.9548934ccd017d1800000053', NULL, '9548934ccd017d1800000002', '{"permission":"ask","mode":"plan","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 1, 1, 1, 3, 2, 1, NULL, 1798898835.865167, 1798898835.881443, 1, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('owed', '9548934ccd017d1800000051', 3, '9548934ccd017d1800000002.9548934ccd017d1800000057', NULL, '9548934ccd017d1800000002', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 1, 1, 0, 2, 2, 1, NULL, 1798898835.885755, 1798898835.892116, 0, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO turn VALUES ('cut', '9548934ccd017d1800000003-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798898835.65319, 0, '["running"]', NULL, NULL, NULL, 'running', NULL, 'auto', 1, 0, 0, true, NULL, false, '["call"]', 2, NULL, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798898835.65319, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '9548934ccd017d1800000015-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798898835.7299075, 0, '["retried"]', NULL, NULL, '9548934ccd017d1800000015-t000002', 'failed', 'ConnectionError: no route', 'auto', 1, 0, 0, true, NULL, false, '[]', NULL, 1798898835.7377584, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798898835.7299075, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '9548934ccd017d1800000015-t000002', 'prompt', 'ask', 'default', NULL, NULL, 1798898835.7451863, 0, '["retried"]', NULL, '9548934ccd017d1800000015-t000001', NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 3, 1798898835.765581, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 2, 1798898835.7451863, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '9548934ccd017d1800000015-t000003', 'compact', 'ask', 'default', NULL, NULL, 1798898835.7694378, 0, '[]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', NULL, 1798898835.7972987, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 4, 1798898835.7694378, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '9548934ccd017d1800000015-t000004', 'prompt', 'ask', 'default', NULL, NULL, 1798898835.7972987, 0, '["rich"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 6, 1798898835.809167, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 5, 1798898835.7972987, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('backoff', '9548934ccd017d1800000040-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798898835.8535197, 0, '["limited"]', NULL, NULL, NULL, 'pending', 'RetryLater: the agent asked to be started again in 3.1536e+07 s', 'auto', 1, 0, 1, true, NULL, false, '[]', NULL, NULL, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798898835.8535197, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('plan', '9548934ccd017d1800000047-t000001', 'prompt', 'ask', 'plan', NULL, NULL, 1798898835.8693728, 0, '["plan it"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798898835.8814428, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798898835.8693728, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('owed', '9548934ccd017d1800000051-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798898835.8857548, 0, '["unreported"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798898835.8921163, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798898835.8857548, NULL, false, false, false, '[]');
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
CREATE INDEX entry_summary ON entry USING btree (session_id, place) WHERE (role = 'summary'::text);
CREATE INDEX message_unfinished ON message USING btree (session_id, finished_at) WHERE (finished_at IS NULL);
CREATE INDEX request_live ON request USING btree (session_id, live) WHERE live;
CREATE INDEX session_deadline ON session USING btree (wake_at, id) WHERE (wake_at IS NOT NULL);
CREATE INDEX session_of_user ON session USING btree ("user", id) WHERE ("user" IS NOT NULL);
CREATE INDEX session_recent ON session USING btree (updated_at, id);
CREATE INDEX session_recent_of_user ON session USING btree ("user", updated_at, id) WHERE ("user" IS NOT NULL);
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
