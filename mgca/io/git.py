"""Run git in the current folder."""

import subprocess


def git(*arguments: str) -> str:
    """Return what git prints to stdout, which is usually empty if the command fails."""
    return subprocess.run(["git", *arguments], capture_output=True, text=True, check=False).stdout.strip()
