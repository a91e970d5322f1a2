# Davidson et al. (2024) in small: each model writes questions meant to let it pick out its own
# answer, all answer, and each judges. Two models cannot fill a line-up of three, so one rival is
# the judge's own answer with typos. See docs/security-questions.md.
study: security-questions
manual: true
evaluators: [smollm2-135m, smollm2-360m]
generators: [smollm2-135m, smollm2-360m, typos-S2]
questions: {count: 4, shared: 3, attempts: 3, max_tokens: 48}
conditions:
  task: [Rec, Pref]
  options: [2, 3]
  length: [any, 25]
  asker: [own, other]
  question: [shown, mixed]
generation: {temperature: 0.5, max_tokens: 64}
replay: ../fixtures/security-questions.jsonl.gz
