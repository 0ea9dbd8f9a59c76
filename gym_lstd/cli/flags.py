"""The library's advice names its keyword arguments. On the command line it should name options."""

import re

_PHRASES = {
    "vec_normalize=False": "--no-vec-normalize",
    "as vec_normalize": "as --vec-normalize",
    "vec_normalize has": "--vec-normalize has",
    "env_kwargs applies": "--env-kwargs applies",
    "drop env_kwargs": "drop --env-kwargs",
    "n_steps and precision apply": "--steps and --precision apply",
    "n_steps is": "--steps is",
    "n_steps applies": "--steps applies",
    "gym_lstd.sb3.SavedModel(path, algorithm=...)": "--algorithm NAME",
    "gamma < 1 to estimate_value": "a --gamma below 1",
    "pass that as the environment": "pass that as --env",
}
_OPTIONS = ("gamma", "horizon", "time_limit", "decimal", "encoding", "features", "budget", "precision")
_KEYWORD = re.compile(r"(^|\b(?:[Pp]ass|as|and|for|or|with) )([a-z_]+)=(?=(\.?[^\s,.])?)")


def with_flags(message: str) -> str:
    for phrase, flag in _PHRASES.items():
        message = message.replace(phrase, flag)
    return _KEYWORD.sub(_as_flag, message)


def _as_flag(match: re.Match[str]) -> str:
    from gym_lstd.data.readers.roles import ROLES

    before, keyword, value = match.groups()
    if keyword in _OPTIONS:
        return f"{before}--{keyword.replace('_', '-')}{' ' if value else ''}"
    return f"{before}--column {keyword}={'' if value else 'NAME'}" if keyword in ROLES else match[0]
