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
    value bigint NOT NULL,
    document text COLLATE "C"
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
INSERT INTO chunk VALUES ('cut', 8, '"is it safe?"', 'reasoning', NULL);
INSERT INTO chunk VALUES ('cut', 9, '"asking"', 'progress', 'call');
INSERT INTO chunk VALUES ('cut', 10, '"half a repl"', 'text', NULL);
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
INSERT INTO draft VALUES ('revised', 'regenerated', '{"text":"regenerated","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('revised', 'replaced', '{"text":"replaced","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('revised', 'replacement', '{"text":"replacement","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('revised again', 'regenerated', '{"text":"regenerated","attachments":[],"metadata":{}}');
INSERT INTO draft VALUES ('revised again', 'replacement', '{"text":"replacement","attachments":[],"metadata":{}}');
INSERT INTO entry VALUES ('cut', 1, 'running', 'user', '24ba6c797deca9aa00000004-t000001', '""', NULL, NULL, false, 1798899961.6877882, NULL, NULL);
INSERT INTO entry VALUES ('cut', 2, '24ba6c797deca9aa00000004-e2', 'assistant', '24ba6c797deca9aa00000004-t000001', '"let me look"', NULL, NULL, false, 1798899961.703859, NULL, NULL);
INSERT INTO entry VALUES ('cut', 3, '24ba6c797deca9aa00000004-e3', 'tool_call', '24ba6c797deca9aa00000004-t000001', '"rm"', '{"path":"build"}', 'call', false, 1798899961.716281, NULL, NULL);
INSERT INTO entry VALUES ('done', 1, 'retried', 'user', '24ba6c797deca9aa00000016-t000001', '""', NULL, NULL, false, 1798899961.7653842, NULL, NULL);
INSERT INTO entry VALUES ('done', 2, '24ba6c797deca9aa00000016-e2', 'tool_result', '24ba6c797deca9aa00000016-t000002', '"42"', NULL, 'call', false, 1798899961.7948182, NULL, NULL);
INSERT INTO entry VALUES ('done', 3, '24ba6c797deca9aa00000016-e3', 'assistant', '24ba6c797deca9aa00000016-t000002', '"echo: retried"', NULL, NULL, false, 1798899961.8025928, NULL, NULL);
INSERT INTO entry VALUES ('done', 4, '24ba6c797deca9aa00000016-e4', 'summary', '24ba6c797deca9aa00000016-t000003', '"summary of 3 entries"', NULL, NULL, false, 1798899961.8364308, NULL, NULL);
INSERT INTO entry VALUES ('done', 5, 'rich', 'user', '24ba6c797deca9aa00000016-t000004', '""', NULL, NULL, false, 1798899961.8463666, NULL, NULL);
INSERT INTO entry VALUES ('done', 6, '24ba6c797deca9aa00000016-e6', 'assistant', '24ba6c797deca9aa00000016-t000004', '"echo: nul \u0000, quote '', 😀"', NULL, NULL, false, 1798899961.8534849, NULL, NULL);
INSERT INTO entry VALUES ('backoff', 1, 'limited', 'user', '24ba6c797deca9aa00000041-t000001', '""', NULL, NULL, false, 1798899961.9292648, NULL, NULL);
INSERT INTO entry VALUES ('plan', 1, 'plan it', 'user', '24ba6c797deca9aa00000049-t000001', '""', NULL, NULL, false, 1798899961.9597707, NULL, NULL);
INSERT INTO entry VALUES ('plan', 2, '24ba6c797deca9aa00000049-e2', 'assistant', '24ba6c797deca9aa00000049-t000001', '"echo: plan it"', NULL, NULL, false, 1798899961.9747796, NULL, NULL);
INSERT INTO entry VALUES ('owed', 1, 'unreported', 'user', '24ba6c797deca9aa00000053-t000001', '""', NULL, NULL, false, 1798899961.9928956, NULL, NULL);
INSERT INTO entry VALUES ('owed', 2, '24ba6c797deca9aa00000053-e2', 'assistant', '24ba6c797deca9aa00000053-t000001', '"echo: unreported"', NULL, NULL, false, 1798899961.998453, NULL, NULL);
INSERT INTO entry VALUES ('revised', 1, 'regenerated', 'user', '24ba6c797deca9aa0000005b-t000001', '""', NULL, NULL, false, 1798899962.0339236, NULL, NULL);
INSERT INTO entry VALUES ('revised', 2, '24ba6c797deca9aa0000005b-e2', 'assistant', '24ba6c797deca9aa0000005b-t000001', '"echo: regenerated"', NULL, NULL, false, 1798899962.041464, NULL, NULL);
INSERT INTO entry VALUES ('revised', 3, '24ba6c797deca9aa0000005b-e3', 'assistant', '24ba6c797deca9aa0000005b-t000002', '"echo: regenerated"', NULL, NULL, false, 1798899962.0667243, NULL, NULL);
INSERT INTO entry VALUES ('revised', 4, 'replaced', 'user', '24ba6c797deca9aa0000005b-t000003', '""', NULL, NULL, false, 1798899962.075514, NULL, NULL);
INSERT INTO entry VALUES ('revised', 5, '24ba6c797deca9aa0000005b-e5', 'assistant', '24ba6c797deca9aa0000005b-t000003', '"echo: replaced"', NULL, NULL, false, 1798899962.0928671, NULL, NULL);
INSERT INTO entry VALUES ('revised', 6, 'replacement', 'user', '24ba6c797deca9aa0000005b-t000004', '""', NULL, NULL, false, 1798899962.113527, NULL, NULL);
INSERT INTO entry VALUES ('revised', 7, '24ba6c797deca9aa0000005b-e7', 'assistant', '24ba6c797deca9aa0000005b-t000004', '"cut sho"', NULL, NULL, true, 1798899962.1241858, '"let me think"', '{"input_tokens":10,"output_tokens":2,"cached_tokens":5,"cost":0.25}');
INSERT INTO entry VALUES ('revised', 8, '24ba6c797deca9aa0000005b-e8', 'assistant', '24ba6c797deca9aa0000005b-t000004', '"echo: replacement"', NULL, NULL, false, 1798899962.13353, NULL, NULL);
INSERT INTO entry VALUES ('revised again', 1, 'regenerated', 'user', '24ba6c797deca9aa00000084-t000001', '""', NULL, NULL, false, 1798899962.033924, NULL, NULL);
INSERT INTO entry VALUES ('revised again', 2, '24ba6c797deca9aa00000084-e2', 'assistant', '24ba6c797deca9aa00000084-t000001', '"echo: regenerated"', NULL, NULL, false, 1798899962.066724, NULL, NULL);
INSERT INTO entry VALUES ('revised again', 3, 'replacement', 'user', '24ba6c797deca9aa00000084-t000002', '""', NULL, NULL, false, 1798899962.113527, NULL, NULL);
INSERT INTO entry VALUES ('revised again', 4, '24ba6c797deca9aa00000084-e4', 'assistant', '24ba6c797deca9aa00000084-t000002', '"cut sho"', NULL, NULL, true, 1798899962.124186, '"let me think"', '{"input_tokens":10,"output_tokens":2,"cached_tokens":5,"cost":0.25}');
INSERT INTO entry VALUES ('revised again', 5, '24ba6c797deca9aa00000084-e5', 'assistant', '24ba6c797deca9aa00000084-t000002', '"echo: replacement"', NULL, NULL, false, 1798899962.13353, NULL, NULL);
INSERT INTO message VALUES ('cut', 'running', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '1e540d8cd5fc4e47f1d40d57b2171e71', 2, 1798899961.665765, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000004-t000001', false, 1798899961.665765, 1, 1798899961.6877882, NULL, NULL, NULL);
INSERT INTO message VALUES ('cut', 'steering', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '3165abbbea36b0c43a4a094c8c486b07', 6, 1798899961.7394855, false, NULL, 0, 'handed_off', NULL, 0, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1798899961.7394855, '24ba6c797deca9aa00000004-t000001', true, 1798899961.7425106, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('cut', 'queued', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '5eef2cdadbcc4f9a1a4c2d4012972c02', 7, 1798899961.750603, false, NULL, 0, 'accepted', NULL, 0, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('done', 'retried', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', 'e511a43e5ce37d0b7d3f1014cfc510a3', 2, 1798899961.759628, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000016-t000001', false, 1798899961.759628, 1, 1798899961.7653842, NULL, NULL, NULL);
INSERT INTO message VALUES ('done', 'rich', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '4e249f979954d76892532bf9f0b6d2aa', 4, 1798899961.8127217, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000016-t000004', false, 1798899961.8391664, 5, 1798899961.8463666, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'edited', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', '97db253954f36806db76bd2ca7a8c72c', 1, 1798899961.889318, true, NULL, 0, 'accepted', NULL, 1, NULL, NULL, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'cancelled', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', '365eeaa32c8bcddf877e6ddb16be975c', 2, 1798899961.8925788, true, NULL, 0, 'cancelled', 'retracted', 0, NULL, NULL, NULL, false, NULL, NULL, 1798899961.9059002, NULL, NULL, NULL);
INSERT INTO message VALUES ('held', 'promoted', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'accept_edits', 'e0818a1a8ae6f960688d976f47bbc681', 4, 1798899961.897729, true, NULL, 0, 'accepted', NULL, 0, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 1798899961.9100144, NULL, false, NULL, NULL, NULL, NULL, NULL, NULL);
INSERT INTO message VALUES ('backoff', 'limited', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '65b09c853bb4c02a3f082b74350e7ff8', 2, 1798899961.9222271, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000041-t000001', false, 1798899961.9222271, 1, 1798899961.9292648, NULL, NULL, NULL);
INSERT INTO message VALUES ('plan', 'plan it', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', '00f47e4e9e64b2efc046f9315b12f430', 2, 1798899961.9538789, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000049-t000001', false, 1798899961.9538789, 1, 1798899961.9597707, NULL, NULL, NULL);
INSERT INTO message VALUES ('owed', 'unreported', '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 'ask', 'e10040025ba7f1e2689f162da42f84c0', 2, 1798899961.9898326, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000053-t000001', false, 1798899961.9898326, 1, 1798899961.9928956, NULL, NULL, NULL);
INSERT INTO message VALUES ('revised', 'regenerated', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'ask', 'aab0b3738336a07db3b24b1b59363a43', 2, 1798899962.0240886, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa0000005b-t000001', false, 1798899962.0240886, 1, 1798899962.0339236, NULL, NULL, NULL);
INSERT INTO message VALUES ('revised', 'replaced', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'ask', 'fe0d66b0384ed0cbd4df61bea4f8dad6', 4, 1798899962.0710723, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa0000005b-t000003', false, 1798899962.0710723, 4, 1798899962.075514, NULL, NULL, NULL);
INSERT INTO message VALUES ('revised', 'replacement', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'ask', '19447315e22cb30b4e4c3c20e6e6397d', 6, 1798899962.1016507, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa0000005b-t000004', false, 1798899962.1016507, 6, 1798899962.113527, NULL, NULL, NULL);
INSERT INTO message VALUES ('revised again', 'regenerated', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'ask', 'aab0b3738336a07db3b24b1b59363a43', 1, 1798899962.033924, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000084-t000001', false, 1798899962.033924, 1, 1798899962.033924, NULL, NULL, NULL);
INSERT INTO message VALUES ('revised again', 'replacement', '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 'ask', '19447315e22cb30b4e4c3c20e6e6397d', 2, 1798899962.113527, false, NULL, 0, 'executed', NULL, 0, NULL, NULL, '24ba6c797deca9aa00000084-t000002', false, 1798899962.113527, 3, 1798899962.113527, NULL, NULL, NULL);
INSERT INTO meta VALUES ('version', 2, NULL);
INSERT INTO meta VALUES ('channel', 4031774618179653483, NULL);
INSERT INTO meta VALUES ('profile', 0, '{"limits":{"queue":8,"draft_bytes":16777216,"entry_bytes":16777216,"running_turns":null,"running_per_user":null,"scheduled":100,"retries":5,"follow_ups":8,"requests":64,"pending_calls":4096,"pending_sessions":10000,"call_timeout":10.0,"grace":5.0,"abort_grace":2.0,"offer_timeout":1.0,"request_timeout":1800.0,"stall_timeout":3600.0,"turn_timeout":null,"result_timeout":60.0,"lock_timeout":null,"lease":6.0,"idle_unload":30.0},"reports_results":true,"default_provider":null,"default_model":null,"providers":null}');
INSERT INTO request VALUES ('cut', '24ba6c797deca9aa00000004-r000003', '{"id":"24ba6c797deca9aa00000004-r000003","kind":"tool","turn_id":"24ba6c797deca9aa00000004-t000001","tool":"rm","args":{"path":"build"},"effect":"execute","questions":[],"plan":null,"expires_at":"2027-01-02T14:56:01.728379Z","state":"open","answer":null,"answered_by":null,"call_id":"call","reason":null}', true, NULL, NULL);
INSERT INTO request VALUES ('plan', '24ba6c797deca9aa00000049-r000003', '{"id":"24ba6c797deca9aa00000049-r000003","kind":"plan","turn_id":"24ba6c797deca9aa00000049-t000001","tool":null,"args":null,"effect":null,"questions":[],"plan":"1. do it","expires_at":null,"state":"open","answer":null,"answered_by":null,"call_id":null,"reason":null}', true, NULL, NULL);
INSERT INTO session VALUES ('cut', '24ba6c797deca9aa00000004', 9, '24ba6c797deca9aa00000002.24ba6c797deca9aa0000008b', NULL, '24ba6c797deca9aa00000002', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 1, true, 1, 0, 0, 10, 3, 1, NULL, 1798899961.665765, 1798899961.750603, 1, '[]', 0, NULL, false, 0, 1798901761.728379, 0);
INSERT INTO session VALUES ('done', '24ba6c797deca9aa00000016', 18, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000035', NULL, NULL, '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 4, 4, 4, 4, 6, 4, NULL, 1798899961.759628, 1798899961.853485, 0, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('held', '24ba6c797deca9aa00000033', 8, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000040', NULL, '24ba6c797deca9aa00000002', '{"permission":"auto","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', true, NULL, NULL, NULL, false, NULL, 0, 2, false, 0, 0, 0, 4, 0, 1, 'guest', 1798899961.864348, 1798899961.910014, 0, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('backoff', '24ba6c797deca9aa00000041', 3, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000047', NULL, '24ba6c797deca9aa00000002', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, 'backoff', 1830435961.9373565, 'RetryLater: the agent asked to be started again in 3.1536e+07 s', false, NULL, 0, 0, false, 1, 0, 0, 2, 1, 1, NULL, 1798899961.922227, 1798899961.929265, 0, '[]', 0, NULL, false, 0, 1830435961.9373565, 0);
INSERT INTO session VALUES ('plan', '24ba6c797deca9aa00000049', 6, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000056', NULL, '24ba6c797deca9aa00000002', '{"permission":"ask","mode":"plan","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 1, 1, 1, 3, 2, 1, NULL, 1798899961.944447, 1798899961.97478, 1, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('owed', '24ba6c797deca9aa00000053', 3, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000059', NULL, '24ba6c797deca9aa00000002', '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":null,"user":null,"metadata":{}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 1, 1, 0, 2, 2, 1, NULL, 1798899961.989833, 1798899961.998453, 0, '[]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('revised', '24ba6c797deca9aa0000005b', 18, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000083', NULL, NULL, '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":"Second thoughts","user":null,"metadata":{"pinned":true}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 4, 4, 4, 6, 8, 1, 'guest', 1798899962.013894, 1798899962.13353, 0, '[[2,2],[4,5]]', 0, NULL, false, 0, NULL, 0);
INSERT INTO session VALUES ('revised again', '24ba6c797deca9aa00000084', 3, '24ba6c797deca9aa00000002.24ba6c797deca9aa00000087', NULL, NULL, '{"permission":"ask","mode":"default","provider":null,"model":null,"project":null,"allowed_tools":[],"title":"Second thoughts","user":null,"metadata":{"pinned":true}}', false, NULL, NULL, NULL, false, NULL, 0, 0, false, 2, 2, 2, 2, 5, 1, 'guest', 1798899962.169136, 1798899962.169136, 0, '[]', 5, NULL, false, 0, NULL, 0);
INSERT INTO turn VALUES ('cut', '24ba6c797deca9aa00000004-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798899961.665765, 0, '["running"]', NULL, NULL, NULL, 'running', NULL, 'auto', 1, 0, 0, true, NULL, false, '["call"]', 2, NULL, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798899961.665765, NULL, false, false, false, '["call"]');
INSERT INTO turn VALUES ('done', '24ba6c797deca9aa00000016-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798899961.759628, 0, '["retried"]', NULL, NULL, '24ba6c797deca9aa00000016-t000002', 'failed', 'ConnectionError: no route', 'auto', 1, 0, 0, true, NULL, false, '[]', NULL, 1798899961.7720718, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798899961.759628, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '24ba6c797deca9aa00000016-t000002', 'prompt', 'ask', 'default', NULL, NULL, 1798899961.7785969, 0, '["retried"]', NULL, '24ba6c797deca9aa00000016-t000001', NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 3, 1798899961.8025928, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 2, 1798899961.7785969, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '24ba6c797deca9aa00000016-t000003', 'compact', 'ask', 'default', NULL, NULL, 1798899961.810176, 0, '[]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', NULL, 1798899961.8391664, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 4, 1798899961.810176, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('done', '24ba6c797deca9aa00000016-t000004', 'prompt', 'ask', 'default', NULL, NULL, 1798899961.8391664, 0, '["rich"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 6, 1798899961.8534849, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 5, 1798899961.8391664, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('backoff', '24ba6c797deca9aa00000041-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798899961.9222271, 0, '["limited"]', NULL, NULL, NULL, 'pending', 'RetryLater: the agent asked to be started again in 3.1536e+07 s', 'auto', 1, 0, 1, true, NULL, false, '[]', NULL, NULL, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798899961.9222271, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('plan', '24ba6c797deca9aa00000049-t000001', 'prompt', 'ask', 'plan', NULL, NULL, 1798899961.9538789, 0, '["plan it"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798899961.9747796, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798899961.9538789, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('owed', '24ba6c797deca9aa00000053-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798899961.9898326, 0, '["unreported"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798899961.998453, '{"id":"owner","role":"owner","paired":true,"ceiling":"auto"}', 1, 1798899961.9898326, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('revised', '24ba6c797deca9aa0000005b-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798899962.0240886, 0, '["regenerated"]', NULL, NULL, '24ba6c797deca9aa0000005b-t000002', 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 2, 1798899962.041464, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 1, 1798899962.0240886, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('revised', '24ba6c797deca9aa0000005b-t000002', 'prompt', 'ask', 'default', NULL, NULL, 1798899962.047167, 0, '["regenerated"]', NULL, '24ba6c797deca9aa0000005b-t000001', NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 3, 1798899962.0667243, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 3, 1798899962.047167, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('revised', '24ba6c797deca9aa0000005b-t000003', 'prompt', 'ask', 'default', NULL, NULL, 1798899962.0710723, 0, '["replaced"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 5, 1798899962.0928671, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 4, 1798899962.0710723, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('revised', '24ba6c797deca9aa0000005b-t000004', 'prompt', 'ask', 'default', NULL, NULL, 1798899962.1016507, 0, '["replacement"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 1, 0, 0, true, NULL, false, '[]', 8, 1798899962.13353, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 6, 1798899962.1016507, '{"input_tokens":10,"output_tokens":2,"cached_tokens":5,"cost":0.25}', false, false, false, '[]');
INSERT INTO turn VALUES ('revised again', '24ba6c797deca9aa00000084-t000001', 'prompt', 'ask', 'default', NULL, NULL, 1798899962.033924, 0, '["regenerated"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 0, 0, 0, false, NULL, false, '[]', 2, 1798899962.066724, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 1, 1798899962.033924, NULL, false, false, false, '[]');
INSERT INTO turn VALUES ('revised again', '24ba6c797deca9aa00000084-t000002', 'prompt', 'ask', 'default', NULL, NULL, 1798899962.113527, 0, '["replacement"]', NULL, NULL, NULL, 'completed', NULL, 'auto', 0, 0, 0, false, NULL, false, '[]', 5, 1798899962.13353, '{"id":"guest","role":"controller","paired":true,"ceiling":"accept_edits"}', 3, 1798899962.113527, '{"input_tokens":10,"output_tokens":2,"cached_tokens":5,"cost":0.25}', false, false, false, '[]');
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
