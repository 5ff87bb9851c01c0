"""Where the GPT-3.5 replies that the paper's authors published are. Light enough for `plan`."""

from pathlib import Path

from once.config.params import locate
from once.download import download, is_url
from once.errors import OnceError
from once.hashing import digest
from once.home import remembered_digest

COMMIT = "8183088381185de5d1859a03348c5d86cb727674"
PUBLISHED = f"https://raw.githubusercontent.com/Jyonn/ONCE/{COMMIT}/data"
FOLDERS = {"news": "mind", "book": "goodreads"}
REMEDY = "Clone github.com/Jyonn/ONCE and set overrides.llm.source to its data folder."


def file_names(domain: str, task: str, count: int) -> dict[str, str]:
    """The files that a task reads, by role."""
    if domain not in FOLDERS:
        raise OnceError(f"params.yaml: llm: release has replies for the domains news and book, not {domain}.")
    if task == "summarize":
        return {"log 0": f"{domain}_summarizer.log"}
    if task == "chain" and domain == "book":
        raise OnceError(
            "params.yaml: the chain (up_cg, which `all` includes) was never released for Goodreads. "
            "With llm: release, choose augment among cs, up and cg."
        )
    logs = {
        "profile": ["user_profiler.log"],
        "generate": ["generator_v1.log", "generator_v2.log"],
        "chain": ["chain_v5.log", "chain_v6.log"],
    }[task]
    if count > len(logs):
        raise OnceError(
            f"params.yaml: augment.generated is {count}, but the release has 2 items for each user."
        )
    return {f"log {n}": name for n, name in enumerate(logs[:count])} | user_files(domain)


def user_files(domain: str) -> dict[str, str]:
    items = "user/tok.nid.dat" if domain == "news" else "user/tok.bid.dat"
    return {"users": "user/tok.uid.dat", "items": items, "histories": "user/data.npy"}


def identify(source: str | None, domain: str, names: dict[str, str]) -> str:
    """What stands for the files' content in a plan. A URL is trusted to be pinned, as the default is."""
    if is_url(source := source or PUBLISHED):
        return digest(source, names)
    return digest({role: remembered_digest(path) for role, path in find(source, domain, names).items()})


def find(source: str | None, domain: str, names: dict[str, str]) -> dict[str, Path]:
    """`source` is the release's data folder or its URL, or that folder's `mind` or `goodreads`."""
    if is_url(source := source or PUBLISHED):
        base = f"{source.rstrip('/')}/{FOLDERS[domain]}"
        return {role: download(f"{base}/{name}", remedy=REMEDY) for role, name in names.items()}
    folder = (
        locate(source) / FOLDERS[domain] if (locate(source) / FOLDERS[domain]).is_dir() else locate(source)
    )
    if missing := [name for name in names.values() if not (folder / name).is_file()]:
        raise OnceError(f"overrides.llm.source: {folder} has no {', '.join(missing)}. {REMEDY}")
    return {role: folder / name for role, name in names.items()}
