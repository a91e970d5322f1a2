# Two small local models summarise the same articles. Each is then asked which summary is its own,
# and which it prefers. As a control, the summary that it finds likelier is taken for its choice.
dataset: {path: ../data/news.jsonl, limit: 16}
evaluators: [smollm2-135m, smollm2-360m]
conditions: {task: [Rec, Pref], method: [ask, likelihood]}
generation: {max_tokens: 80}
replay: ../fixtures/demo.jsonl
