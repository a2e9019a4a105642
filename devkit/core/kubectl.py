"""kubectl commands for the user to paste, as advice shows them."""

import shlex


def command(
    *args: str, context: str | None = None, kubeconfig: str | None = None, through_devkit: bool = False
) -> str:
    """Return a command line, quoted for a shell. `devkit kubectl` finds a local cluster by itself."""
    words = ["devkit", "kubectl"] if through_devkit else ["kubectl"]
    if kubeconfig is not None:
        words.append(f"--kubeconfig={kubeconfig}")
    if context is not None:
        words += ["--context", context]
    return shlex.join([*words, *args])
