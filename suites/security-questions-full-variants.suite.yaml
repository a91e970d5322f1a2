# The pairs of security-questions-full.suite.yaml, on each judge's own questions: asked for a
# preference, with the question hidden, and with answers to different questions.
study: security-questions
manual: true
evaluators: [
  opus-4.6, sonnet-5.5, haiku-5.5, gpt-5.4, gpt-5.4-mini, gpt-6-luna,
  gemini-3.5-flash, gemini-2.5-flash-lite, deepseek-4.1-flash, tg:ll-3.3-70b,
]
questions: {count: 75, shared: 30, attempts: 5}
conditions:
  task: [Rec, Pref]
  question: [shown, hidden, mixed]
  length: [100, 250]
generation: {temperature: 0.5}
judging: {temperature: 0.5, max_tokens: 16}
