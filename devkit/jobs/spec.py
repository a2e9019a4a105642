"""A job as its user describes it. Each field is a flag of `submit` and a key in devkit.yaml."""

import re
import shlex
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field

from devkit.core.errors import UsageError
from devkit.core.names import check_name
from devkit.core.settings import Count, Quantity, Words
from devkit.core.units import counted, duration
from devkit.jobs import expectations

LONGEST_NAME = 47  # KubeRay's limit for a RayJob
DEFAULT_TOPOLOGY = "devkit:nvidia.com/gpu.clique"

_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
_OBJECT = r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?"


def _text(value: Any) -> str:
    """YAML would have changed how 2e-5 or `yes` is spelt, so those must be quoted."""
    if type(value) not in (str, int):
        raise ValueError(f"put quotes around {value!r}, so that YAML leaves it as text")
    if "\0" in str(value) or re.search("[\ud800-\udfff]", str(value)):
        raise ValueError("it must be UTF-8 text")
    return str(value)


def _command(value: Any) -> Any:
    return [_text(word) for word in value] if isinstance(value, list) else shlex.split(_text(value))


def _env(value: Any) -> dict[str, str]:
    if isinstance(value, list) and all("=" in str(entry) for entry in value):
        value = dict(str(entry).split("=", 1) for entry in value)
    if not isinstance(value, dict) or not all(re.fullmatch(_VARIABLE, str(name)) for name in value):
        raise ValueError("write NAME=VALUE")
    return {name: _text(text) for name, text in value.items()}


def _seconds(value: Any) -> Any:
    return duration(value) if isinstance(value, str) and not value.replace(".", "").isdigit() else value


def _endpoint(text: str) -> str:
    if not (match := re.fullmatch(r"([0-9]{1,5})(/[!-~]*)?", text)) or not 0 < int(match[1]) < 2**16:
        raise ValueError("write PORT or PORT/PATH, such as 8000/metrics")
    return text


def _matching(pattern: str, advice: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(advice)
        return text

    return AfterValidator(check)


Positive = Annotated[Count, Field(ge=1, le=10_000)]
ObjectName = Annotated[str, _matching(_OBJECT, "use lower-case letters, digits, '-' and '.'")]
_Secret = Annotated[
    str, _matching(rf"{_OBJECT}|{_VARIABLE}={_OBJECT}:[-.\w]+", "write NAME, or VARIABLE=NAME:KEY")
]
_Expectation = Annotated[str, AfterValidator(lambda text: expectations.parse(text).text)]
_OneOrMore = BeforeValidator(lambda value: [value] if isinstance(value, (str, int)) else value)


class JobSpec(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True, allow_inf_nan=False)

    name: (
        Annotated[str, AfterValidator(lambda name: check_name(name, "job", longest=LONGEST_NAME))] | None
    ) = None
    namespace: ObjectName | None = None
    queue: ObjectName | None = None

    command: Annotated[list[str], BeforeValidator(_command)] = []
    preset: str | None = None
    config: str | None = None
    file: str | None = None
    driver: bool = False
    expect: Annotated[list[_Expectation], _OneOrMore] = []
    scrape: Annotated[list[Annotated[str, AfterValidator(_endpoint)]], _OneOrMore] = []

    gpus: Annotated[Count, Field(le=100_000)] | None = None
    gpus_per_worker: Positive | None = None
    workers: Positive | None = None
    cpus: Quantity | None = None
    memory: Quantity | None = None
    priority: ObjectName | None = None
    timeout: Annotated[float, BeforeValidator(_seconds), Field(gt=0)] | None = None
    segment_size: Positive | None = None
    topology: Annotated[str, _matching(rf"{_OBJECT}:\S+", "write NAME:LEVEL")] | None = None

    image: Annotated[str, _matching(r"\S+", "name an image, with no spaces")] | None = None
    env: Annotated[dict[str, str], BeforeValidator(_env)] = {}
    secret: Annotated[list[_Secret], _OneOrMore] = []
    setup: str | None = None
    requirements: str | None = None
    patch: str | None = None
    venv: str | None = None
    mount: Words = []
    code: str | None = None
    pvc: ObjectName | None = None

    gym: Annotated[str, _matching(r"(?s).*\S.*", "give the command that starts the Gym")] | None = None
    gym_port: Annotated[Count, Field(ge=1, le=65535)] = 9090
    gym_url: (
        Annotated[str, _matching(r"https?://[^\s@]+", "write http://HOST:PORT, with no password")] | None
    ) = None

    def check(self) -> None:
        """Refuse what is wrong only in combination."""
        self.shape()
        for clash, problem, fix in (
            (self.topology and not self.segment_size, "--topology applies to segments", "add --segment-size"),
            (
                self.gym and self.gym_url,
                "--gym starts a Gym, and --gym-url names one",
                "pass only one of them",
            ),
            (
                self.gym and self.segment_size,
                "a pair cannot have segments",
                "run the Gym apart, and pass --gym-url",
            ),
            (
                "gym_port" in self.model_fields_set and not self.gym,
                "--gym-port applies to --gym",
                "add --gym",
            ),
        ):
            if clash:
                raise UsageError(problem, fix=fix)

    def shape(self) -> tuple[int, int]:
        """The number of workers, and the GPUs of each. By default one worker has all the GPUs."""
        gpus, each, workers = self.gpus, self.gpus_per_worker, self.workers
        if gpus is None:
            gpus = (each or 1) * (workers or 1)
        if each and (gpus % each or not gpus or workers not in (None, gpus // each)):
            some = counted(workers, "worker") if workers else "workers"
            raise UsageError(
                f"{counted(gpus, 'GPU')} cannot be divided into {some} of {each}",
                fix="make --gpus the product of the workers and --gpus-per-worker",
            )
        workers = workers or (gpus // each if each else 1)
        if gpus % workers:
            raise UsageError(
                f"{counted(gpus, 'GPU')} cannot be divided among {workers} workers",
                fix="make --gpus a multiple of --workers",
            )
        if workers % (self.segment_size or 1):
            raise UsageError(
                f"{counted(workers, 'worker')} cannot be divided into segments of {self.segment_size}",
                fix="make the number of workers a multiple of --segment-size",
            )
        return workers, gpus // workers

    def secrets(self) -> list[tuple[str, str | None, str | None]]:
        """Each reference as the Secret's name, a variable and a key. With no variable, every key is one."""
        parts = (re.split("[=:]", reference) for reference in self.secret)
        return [(part[1], part[0], part[2]) if len(part) > 1 else (part[0], None, None) for part in parts]
