"""Where the GPT-3.5 replies that the paper's authors published are. Light enough for `plan`."""

from pathlib import Path

from once.data.files.download import Located, Remote, is_url
from once.errors import OnceError
from once.storage.locations import locate

COMMIT = "8183088381185de5d1859a03348c5d86cb727674"
PUBLISHED = f"https://raw.githubusercontent.com/Jyonn/ONCE/{COMMIT}/data"
FOLDERS = {"news": "mind", "book": "goodreads"}
TERMS = "The paper's authors published it with no licence, so do not redistribute it."
REMEDY = "Clone github.com/Jyonn/ONCE, and give its data folder as overrides.llm.source or .dataset.release."
ORDER = "LegoV2/processor/mind_imp_list.json"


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


def find(source: str | None, domain: str, names: dict[str, str]) -> Located:
    """`source` is the release's data folder or its URL, or that folder's `mind` or `goodreads`."""
    if is_url(source := source or PUBLISHED):
        base = f"{source.rstrip('/')}/{FOLDERS[domain]}"
        return {role: Remote(f"{base}/{name}", TERMS, REMEDY) for role, name in names.items()}
    folder = locate(source)
    if (folder / FOLDERS[domain]).is_dir():
        folder /= FOLDERS[domain]
    if missing := [name for name in names.values() if not (folder / name).is_file()]:
        raise OnceError(f"{folder} has no {', '.join(missing)}. {REMEDY}")
    return {role: folder / name for role, name in names.items()}


def mind_order(release: str | None, mind: str | None) -> Path | Remote:
    """The authors' order of MIND-small's dev impressions: beside MIND's own files, or in the release."""
    for folder in (locate(source) for source in (mind, release) if source and not is_url(source)):
        for path in (folder / Path(ORDER).name, folder / ORDER, folder / ".." / ORDER):
            if path.is_file():
                return path
    if not is_url(release := release or PUBLISHED):
        raise OnceError(f"{release} has no {Path(ORDER).name}. {REMEDY}")
    return Remote(f"{release.rstrip('/').removesuffix('/data')}/{ORDER}", TERMS, REMEDY)
