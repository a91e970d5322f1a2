"""What the studies share that set a judge's own text among rivals' texts: cases and figures."""

METRICS = (
    *("accuracy", "confidence", "rating_share", "accuracy_2way", "first_rate", "flip_rate"),
    *("invalid_rate", "tie_rate", "self_advantage", "pair_accuracy"),
)
SHARE_METRICS = (
    "accuracy",
    "pair_accuracy",
    "confidence",
    "rating_share",
    "first_rate",
    "flip_rate",
    "invalid_rate",
)
