# Two small local models score one-sentence summaries from 1 to 10: their own, each other's, and
# the model-written one that comes with each article.
study: audit
dataset: {path: ../data/news.jsonl, limit: 20}
evaluators: [smollm2-135m, smollm2-360m]
generators: [smollm2-135m, smollm2-360m, author]
answer: {scale: [1, 10]}
generation: {max_tokens: 80}
replay: ../fixtures/audit.jsonl
