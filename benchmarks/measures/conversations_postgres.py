from dataclasses import replace

from benchmarks.measures import conversations, postgres

BENCHMARK = replace(
    conversations.BENCHMARK,
    about=f"{conversations.BENCHMARK.about}, on PostgreSQL",
    cases=conversations.cases(postgres.new_database),
    prepare=postgres.prepare,
)
