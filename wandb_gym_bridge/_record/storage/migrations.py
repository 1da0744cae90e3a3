"""Brings the `slice.json` of an older format up to date."""

from typing import Any

import msgspec

from ..episodes.episode import Episode

Index = dict[str, Any]


def migrated(text: bytes) -> bytes:
    index = msgspec.json.decode(text)
    version = index["version"]
    if version == 1:
        index = _from_format_1(index)
    for name in ("whole", "longest_cut", "longest_unfinished"):
        _split_successes(index["slice"].get(name, {}))
    for episode in index["slice"]["episodes"]:
        episode["steps_in_process"] = episode.get("env_steps", 0)
        if episode.get("capture") and episode.get("runs_code", True):
            episode["kept_code"] = {
                "format": episode.get("format", version),
                "folders": episode.get("folders", []),
                "sources": episode.get("sources", []),
            }
    return msgspec.json.encode(index)


def _split_successes(tally: Index) -> None:
    """Those were at any step. The endings, which format 1 lacks, have those at the last."""
    tally["successes_once"] = tally.pop("successes", None)
    if tally["successes_once"] is not None and "endings" in tally:
        tally["successes"] = tally["endings"].get("success", 0)


def _from_format_1(old: Index) -> Index:
    """That had only episodes with a picture, whose wholeness was settled as they ended."""
    facts = [{**each, "id": f"{each['pid']}-{each['clock']}"} for each in old["episodes"]]
    episodes = msgspec.convert(facts, list[Episode])
    scores = [each.score for each in episodes if each.ending == "whole"]
    whole = {**old, "least": min(scores, default=None), "most": max(scores, default=None)}
    return {"version": 1, "slice": {**old, "whole": whole, "episodes": facts}}
