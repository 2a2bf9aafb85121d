"""The library's messages name Python arguments. At the prompt, the same cures are flags."""

import re

_FLAGS = {"method": "assess", "n_jobs": "jobs", "max_time": "max-time"}
_PHRASES = {
    "standardize=False": "--no-standardize",
    "lower cv": "lower --cv",
    "n_jobs must": "--jobs must",
    "reached max_time": "reached its --max-time",
}
_ARGUMENT = re.compile(
    r"(?<![\w'])(loss|hypothesis|penalty|metric|rule|cov|cv|method|n_jobs|max_time)="
    r"(?:'([\w-]+)'|\"([\w-]+)\"|(None|Firth|\d+)(?:\(\))?)"
)


def in_flags(message: str) -> str:
    """Return a message with `penalty='l2'` spelled `--penalty l2`, and so on."""

    def flag(match: re.Match[str]) -> str:
        return f"--{_FLAGS.get(match[1], match[1])} {match[2] or match[3] or match[4].lower()}"

    for phrase, spelled in _PHRASES.items():
        message = message.replace(phrase, spelled)
    return _ARGUMENT.sub(flag, message)
