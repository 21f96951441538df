-- SQLite cannot make a column optional in place, so the table is made again.
CREATE TABLE executions_of_any_kind (
    id TEXT PRIMARY KEY,
    owner TEXT NOT NULL,
    session TEXT NOT NULL,
    role TEXT,
    description TEXT,
    root TEXT,
    subfolder TEXT,
    is_repository INTEGER,
    created_at REAL NOT NULL,
    finished_at REAL,
    progress TEXT NOT NULL DEFAULT '{}',
    snapshot TEXT,
    patched_tree TEXT,
    worktrees TEXT NOT NULL DEFAULT '[]',
    abort_reason TEXT,
    question TEXT,
    answer TEXT,
    result TEXT,
    applied INTEGER NOT NULL DEFAULT 0,
    cleaned INTEGER NOT NULL DEFAULT 0,
    kind TEXT NOT NULL DEFAULT 'delegation',
    task TEXT,
    cost_usd REAL
);
INSERT INTO executions_of_any_kind
    SELECT *, 'delegation', NULL, json_extract(result, '$.execution_metadata.usage.estimated_cost')
    FROM executions;
DROP TABLE executions;
ALTER TABLE executions_of_any_kind RENAME TO executions;
CREATE INDEX executions_by_finish ON executions (finished_at);
CREATE INDEX executions_to_clean ON executions (finished_at) WHERE cleaned = 0;

CREATE TABLE events (id INTEGER PRIMARY KEY, execution_id TEXT NOT NULL, event TEXT NOT NULL);
CREATE INDEX events_by_execution ON events (execution_id, id);

ALTER TABLE executions ADD COLUMN based_on TEXT;
CREATE INDEX executions_by_parent ON executions (based_on) WHERE based_on IS NOT NULL;

-- What was spent before models were recorded has an empty one.
CREATE TABLE spending_by_model (
    day TEXT NOT NULL,
    model TEXT NOT NULL,
    usd REAL NOT NULL,
    PRIMARY KEY (day, model)
);
INSERT INTO spending_by_model SELECT day, '', usd FROM spending;
DROP TABLE spending;
ALTER TABLE spending_by_model RENAME TO spending;

ALTER TABLE samples ADD COLUMN had_check INTEGER;
-- 1 while the attempt's patch is applied, and 0 once it is undone.
ALTER TABLE samples ADD COLUMN kept INTEGER;
