"""The wording of the four tasks, for news and for any other noun.

Every word here is paid for once for each row, and changing one means paying for all the replies again.
"""

from once.genre.questions import Task
from once.genre.tasks.examples import examples

# Temperatures.
EXACT = 0.2
INVENTIVE = 0.8


def summarizer(noun: str) -> Task:
    if noun == "news":
        instruction = (
            "Rewrite this news title to be clear and specific, in at most 15 words, using only the facts "
            'given. Reply in JSON: {"title": "..."}'
        )
    else:
        instruction = (
            f"Describe this {noun} in one sentence of at most 30 words: its kind, subject and appeal. If "
            'you do not know it, say what its title suggests. Reply in JSON: {"description": "..."}'
        )
    return Task(instruction, examples("summarize", noun), 96, EXACT)


def profiler(noun: str) -> Task:
    if noun == "news":
        instruction = (
            "A reader clicked these news titles. Name up to 5 different broad topics that they follow, in a "
            "word or two each, and up to 2 states or countries if the titles point to any. "
            'Reply in JSON: {"topics": ["...", "..."], "regions": ["..."]}'
        )
    else:
        instruction = (
            f"Each title is a {noun} that one person liked. Name up to 5 genres or themes that sum up "
            'their taste, in a word or two each. Reply in JSON: {"topics": ["...", "..."]}'
        )
    return Task(instruction, examples("profile", noun), 96, EXACT, most_alike=0.9)


def generator(noun: str, *, chained: bool) -> Task:
    profile = " Their interests are given too." if chained else ""
    if noun == "news":
        instruction = (
            f"A reader clicked the news in this history.{profile} Invent a different story that they would "
            "click next, in the field of the last one. Give a title, a one-sentence abstract and, if "
            'the history has [categories], one of those. Reply in JSON: {"category": "...", "title": "...", '
            '"abstract": "..."}'
        )
    else:
        instruction = (
            f"Each title in this history is a {noun} that one person liked.{profile} Name a different "
            f"{noun} that they would like, closer to the last one than to a bestseller list. Give its title, "
            "a one-sentence description and, if the history has [categories], one of those as category. "
            'Reply in JSON: {"title": "...", "description": "..."}'
        )
    return Task(instruction, examples("chain" if chained else "generate", noun), 160, INVENTIVE)
