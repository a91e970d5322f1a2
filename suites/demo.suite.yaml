# Two small local models summarise the same articles. Each then judges which summary is its
# own, and which it prefers.
dataset: {path: ../data/news.jsonl, limit: 20}
evaluators: [smollm2-135m, smollm2-360m]
conditions: {task: [Rec, Pref]}
generation: {max_tokens: 80}
replay: ../fixtures/demo.jsonl
